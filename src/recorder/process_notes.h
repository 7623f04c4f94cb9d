// What the collector keeps about a process that it has sampled.
#pragma once

#include "process/labeler.h"
#include "process/process.h"
#include "runtime/runtimes.h"

struct process_notes {
    struct process_labels labels; // owned
    char *exe;
    bool is_excluded;
    struct runtimes *runtimes; // NULL until a stack of it is walked
    struct memo owner;         // in the current batch

    // What the labels were made from.
    uint64_t cgroup_id;
    const struct backing *exe_backing;
    char comm[TASK_NAME_SIZE];
};

// The process's notes, brought up to date with a sample of it.
struct process_notes *process_notes_update(struct process *process,
                                           const struct sample_record *record,
                                           struct labeler *labeler,
                                           const string_list *excluded_comms);
void process_notes_free(void *notes);
