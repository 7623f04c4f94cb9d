// Runs a function on another thread and waits for it only so long, for calls that can hang in a
// file system or on another process's lock. A runner belongs to one thread.
#pragma once

#include "base/macros.h"

struct errand_runner;

struct errand {
    void (*run)(void *data);
    // Called instead of returning, if `run` ends after its time is up. It frees the data.
    void (*discard)(void *data);
    void *data;        // on the heap, and pointing at nothing that the caller may free
    uint64_t resource; // what could hang; while one errand is stuck on it, others fail at once
    uint64_t timeout;
};

struct errand_runner *errand_runner_new(void);
void errand_runner_free(struct errand_runner *runner);
// On false the data is gone, or will be.
bool errand_run(struct errand_runner *runner, const struct errand *errand);
