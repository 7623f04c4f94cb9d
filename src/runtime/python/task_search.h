// Finds the asyncio tasks of a process's main interpreter.
#pragma once

#include "runtime/python/task_walk.h"

// A zeroed one has found nothing.
struct task_search {
    uint64_t interpreter, modules;
    uint64_t module_count; // when asyncio was last known not to be among them
    uint64_t registry;     // before 3.14, the WeakSet of all tasks
};

typedef VEC(uint64_t) task_addresses;

// Returns whether asyncio has been imported, and then sets the walker's `waiter_at`.
bool task_search_prepare(struct task_search *search, struct task_walker *walker);
// The program changes its list meanwhile, so some may be missing, and some be no tasks.
void task_search_list(const struct task_search *search, struct task_walker *walker, size_t limit,
                      task_addresses *found);
