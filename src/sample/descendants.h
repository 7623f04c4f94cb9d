// The running descendants of processes, for a set to which the kernel adds each member's new
// children.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// A bit for each PID below PID_LIMIT, shared with the BPF programs.
static inline bool pid_set_has(const uint64_t *set, pid_t pid)
{
    return __atomic_load_n(&set[pid / 64], __ATOMIC_RELAXED) >> pid % 64 & 1;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static inline void pid_set_add(uint64_t *set, pid_t pid)
{
    __atomic_fetch_or(&set[pid / 64], 1ULL << pid % 64, __ATOMIC_SEQ_CST);
}

// Adds all that descend from a member, but not profd and its workers.
int pid_set_add_descendants(uint64_t *set, struct error *error);
