// What the collector keeps about a process that it has sampled.
#pragma once

#include "process/labeler.h"
#include "process/process.h"
#include "process/selection.h"
#include "recorder/program_match.h"
#include "recorder/stack_windows.h"
#include "runtime/runtimes.h"
#include "runtime/trace/watch.h"

struct process_notes {
    struct process_labels *labels; // NULL until it is first sampled
    // Without what it says of itself, which has no part in choosing it. NULL if they are the same.
    struct process_labels *found_labels;
    struct context_watch context;
    bool is_placed, is_judged; // the labels have its cgroup; `choice` is by these labels
    enum choice choice;
    struct program_match wanted, excluded;
    unsigned early_looks;      // samples in which it was still being loaded
    uint64_t program;          // the last that its records gave; 0 once it is unfamiliar
    struct runtimes *runtimes; // NULL until a stack of it is walked
    struct task_watch *tasks;  // may be NULL
    bool is_not_go;            // or not one whose goroutines can be read
    struct window_notes window;
    const struct jit_maker *jit; // for telling of cut stacks; may be NULL
    uint64_t jit_holds_until;

    // What the labels were made from.
    uint64_t cgroup_id;
    const struct backing *exe_backing;
    const char *service_name, *service_version; // in `context`
    uint64_t labels_hold_until;                 // for the times of samples
};

struct process_notes *process_notes_of(struct process *process);
// Brings the labels up to date. Returns a ticket after which they may be better, or 0.
uint64_t process_notes_label(const struct process *process, const struct sample_record *record,
                             struct labeler *labeler);
void process_notes_free(void *notes);
