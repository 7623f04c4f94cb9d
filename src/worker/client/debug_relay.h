// Answers a worker's requests for debug files.
#pragma once

#include "worker/client/debug_supply.h"
#include "worker/client/worker.h"

// worker_call() for a request during which the worker may ask. `timeout` counts only the
// worker's own time, and not its waits for profd or for a CPU.
int debug_relay_call(struct worker *worker, const void *request, size_t size,
                     struct debug_errand *errand, struct buffer *reply, size_t max_reply_size,
                     uint64_t timeout);
