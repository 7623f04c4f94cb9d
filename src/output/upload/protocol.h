// An upload protocol is one file that defines a `struct protocol`, and one row in uploader.c.
#pragma once

#include "output/upload/http.h"
#include "output/upload/series.h"
#include "output/upload/split.h"
#include "output/upload_result.h"

// Pyroscope's defaults. Its rate limit has a burst of 2 MiB, and nginx takes bodies of up to 1 MiB.
#define PROTOCOL_MAX_SAMPLES 16000
#define PROTOCOL_MAX_BYTES MIB
#define PROTOCOL_MAX_BURST (2 * MIB)
#define PROTOCOL_MAX_DEPTH 1000

// What one answer means.
struct verdict {
    enum upload_result result;
    // Causes of a refusal that another request can avoid.
    bool is_too_large, is_out_of_time;
    bool is_final;          // the backend kept a part, so the same request must not come again
    bool discourages_retry; // the protocol says not to try again
    const char *cure;
};

struct protocol {
    const char *route;          // added to the URL
    const char *const *headers; // ends with NULL

    // Appends the body of a request. Its label sets are as series.h leaves them, and links.h
    // tells the series. Without this function the body is the pprof file, and the six fields below
    // are idle.
    void (*encode)(struct profile *batch, struct buffer *body);
    bool plain_keys;
    enum link_ids link_ids;
    bool names_addresses;      // by itself, if they have no lines; the others hide such frames
    bool has_profile_per_type; // so a receiver may count the names once for each sample type
    // Of one series and time. Pyroscope would instead drop one of them, or take their mean.
    bool adds_up_levels;
    size_t max_depth;

    // What a 2xx answer that is no web page comes to. It may append to `reason`.
    struct verdict (*judge)(const struct http_response *response, struct buffer *reason);
    // Unless NULL, this may add to the verdict on any other answer, and replace the text to quote.
    void (*review)(const struct http_response *response, struct verdict *verdict,
                   struct buffer *reason);
};

extern const struct protocol PYROSCOPE_PROTOCOL, PARCA_PROTOCOL, OTLP_PROTOCOL, PLAIN_PROTOCOL;
