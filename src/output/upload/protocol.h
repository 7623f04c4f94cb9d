// An upload protocol is one file that defines a `struct protocol`, and one row in uploader.c.
#pragma once

#include "output/upload/http.h"
#include "output/upload/split.h"
#include "output/upload_result.h"

// Pyroscope's defaults. Its rate limit has a burst of 2 MB, and nginx takes bodies of up to 1 MiB.
#define PROTOCOL_MAX_SAMPLES 16000
#define PROTOCOL_MAX_BYTES MIB
#define PROTOCOL_MAX_DEPTH 1000

struct protocol {
    const char *route;          // added to the URL
    const char *const *headers; // ends with NULL

    // Appends the body of a request. Each label set of the batch is a series, as series.h leaves
    // them. Without this function the body is the pprof file, and the three fields below are idle.
    void (*encode)(struct profile *batch, struct buffer *body);
    bool plain_keys;
    bool hides_unnamed_frames;
    size_t max_depth;

    // For a protocol in which a 2xx status is not the last word. It may append to `reason`.
    enum upload_result (*judge)(const struct http_response *response, struct buffer *reason);
};

extern const struct protocol PYROSCOPE_PROTOCOL, PARCA_PROTOCOL, OTLP_PROTOCOL, PLAIN_PROTOCOL;
