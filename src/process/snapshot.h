// What /proc says about a process that was running before profd could follow it.
#pragma once

#include "base/errand.h"
#include "base/vec.h"
#include "process/maps.h"

struct snapshot {
    VEC(struct maps_entry) mappings; // the executable ones, from the lowest up
    char *exe;                       // may be NULL
    uint64_t start_stack;
    uint64_t time;
    pid_t parent;
    int error; // a negative errno if the process could not be read
};

// Reads through any live thread. Returns NULL if the process's lock is held for too long.
struct snapshot *snapshot_take(struct errand_runner *runner, pid_t thread, enum maps_source source);
void snapshot_free(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot *, snapshot_free)
