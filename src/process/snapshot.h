// What /proc says about a process: one that ran before profd did, or one that has moved code.
#pragma once

#include "base/errand.h"
#include "base/vec.h"
#include "process/maps.h"

typedef VEC(struct maps_entry) maps_entries;

struct snapshot {
    maps_entries mappings; // the executable ones, from the lowest up
    char *exe;             // may be NULL
    uint64_t start_stack;
    uint64_t start_code, end_code; // where the program was loaded
    uint64_t time, finished_at;
    uint64_t restored_at; // when moved code was last seen to match its file; 0 if there is none
    uint64_t search_cost; // the CPU time of looking for it
    bool skips_search;    // the caller may set it
    pid_t parent;
    int error; // a negative errno if the process could not be read
};

// An errand that reads through any live thread, and whose data is the snapshot. It fails if the
// process's lock is held for too long. The caller fills in `done`, `context` and `account`.
struct errand snapshot_errand(pid_t thread, enum maps_source source);
void snapshot_free(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot *, snapshot_free)
