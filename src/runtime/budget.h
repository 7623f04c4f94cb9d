// One bound on what the runtimes of all processes keep and could read again. It belongs to the
// thread that drains.
#pragma once

#include <sys/queue.h>

#include "base/clock.h"
#include "base/macros.h"

// A process that runs each minute or two keeps its caches.
#define MAX_IDLE_CACHE_TIME (5 * MINUTE)

// Of one process. Zeroed but for `owner`, it is empty.
struct cache_share {
    void *owner;
    bool is_in_use; // so it is not forgotten; the owner sets this
    size_t memory;
    uint64_t used_at;
    LIST_ENTRY(cache_share) link; // while it has memory
};

// Zeroed but for `limit` and `forget`, it is empty.
struct cache_budget {
    size_t limit;
    void (*forget)(void *owner);
    size_t memory;
    uint64_t now; // the latest time that it was told
    LIST_HEAD(, cache_share) shares;
};

// Ends a use of the share, which now takes `memory`. Any share that is not in use may be forgotten.
void cache_budget_settle(struct cache_budget *budget, struct cache_share *share, size_t memory,
                         uint64_t time);
// For a share whose owner goes.
void cache_budget_remove(struct cache_budget *budget, struct cache_share *share);
// Forgets those that have been idle for long.
void cache_budget_sweep(struct cache_budget *budget, uint64_t time);
