// What a process says of itself in OpenTelemetry's process context (OTEP 4719): a mapping with a
// known name, which leads to a protobuf message. Any user controls all of it.
#pragma once

#include "base/vec.h"
#include "runtime/remote.h"

// A resource has a few dozen attributes, of which a command line is the longest.
#define MAX_PUBLISHED_SIZE (64 * KIB)

struct published {
    char *service_name, *service_version; // NULL if there is none that can be a label
    bool has_thread_context;              // of a schema that profd reads
    string_list keys;                     // of the attributes of threads, by their index
};

void published_free(struct published *published);
// Replaces what was there. Of a damaged message, what comes before the damage counts.
void published_parse(struct published *published, struct reader message);

// One look for the context.
struct published_search {
    struct remote remote;
    uint64_t address;      // of the header: where it was the last time, or 0; then where it is
    uint64_t published_at; // the same for its timestamp
    size_t mappings;       // that were looked at
    bool is_new;           // so `found` is filled in
    struct published found;
};

// It can hang, so it is for an errand.
void published_seek(struct published_search *search);
