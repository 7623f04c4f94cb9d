// A worker cannot open paths, so in the middle of a request it asks profd for debug files.
#pragma once

#include "worker/debug_supply.h"
#include "worker/worker.h"

// In a worker: a source that asks profd.
struct debug_source debug_relay_source(void);

// In profd: worker_call() for a request during which the worker may ask. `timeout` counts only the
// worker's own time.
int debug_relay_call(struct worker *worker, const void *request, size_t size,
                     struct debug_errand *errand, struct buffer *reply, size_t max_reply_size,
                     uint64_t timeout);
