// Tells the BPF programs which heap frames to copy with the samples of a process. It belongs to the
// thread that drains, and may outlive its sampler.
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "heap_record.h"

struct heap_plans {
    int map; // -1 until a sampler has given it one
    bool said_full;
};

void heap_plans_set(struct heap_plans *plans, pid_t pid, const struct heap_plan *plan);
// Unless the plan is that of a later program with the PID.
void heap_plans_remove(const struct heap_plans *plans, pid_t pid, uint64_t start_stack);
