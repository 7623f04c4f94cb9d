// What the collector keeps about a process that it has sampled.
#pragma once

#include "process/labeler.h"
#include "process/process.h"
#include "runtime/runtimes.h"

struct process_notes {
    struct process_labels labels; // owned
    char *exe;
    bool is_excluded;
    unsigned early_looks;      // samples in which it was still being loaded
    struct runtimes *runtimes; // NULL until a stack of it is walked
    struct memo owner;         // in the current batch

    // What the labels were made from.
    uint64_t cgroup_id;
    const struct backing *exe_backing;
    char comm[TASK_NAME_SIZE];
};

// The process's notes, with `is_excluded` as of this sample.
struct process_notes *process_notes_of(struct process *process, const struct sample_record *record,
                                       const string_list *excluded_comms);
// Brings the labels up to date. Unwind first: only an opened file shows whether it was deleted.
void process_notes_label(const struct process *process, const struct sample_record *record,
                         struct labeler *labeler);
void process_notes_free(void *notes);
