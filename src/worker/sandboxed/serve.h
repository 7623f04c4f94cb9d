// The inside of a worker process.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct worker_kind {
    const char *name;
    size_t memory_limit;  // of the heap
    unsigned time_limit;  // in seconds for one request; it matters only if profd has died
    uint64_t idle_period; // without a request for this long, `rest` is called once
    void *(*start)(void);
    // Fills the empty `reply`. `fd` is -1 or a descriptor that is closed afterwards.
    void (*answer)(void *state, const struct buffer *request, int fd, struct buffer *reply);
    // Lets go of files and memory.
    void (*rest)(void *state);
};

// Confines this process and answers requests until profd closes the channel.
int worker_serve(const char *kind_name, struct error *error);
int worker_serve_kind(const struct worker_kind *kind, struct error *error);
