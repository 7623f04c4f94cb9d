// Tells the BPF programs which heap frames to copy with the samples of a process, and with those of
// later processes that run the same executable. It belongs to the thread that drains.
#pragma once

#include "base/macros.h"
#include "heap_record.h"
#include "sample/event.h"
#include "sample/recipe_store.h"

// The sampler owns these descriptors.
struct heap_plan_maps {
    int processes, programs, shapes, recipes, kept_sections;
};
#define NO_HEAP_PLAN_MAPS ((struct heap_plan_maps){-1, -1, -1, -1, -1})

struct heap_plans {
    struct heap_plan_maps maps;
    struct planned_shapes shapes;
    struct recipe_store recipes;
    uint64_t newest_program; // that took the place of another
    bool said_full;
};

// What a runtime wants copied from one process.
struct process_plan {
    struct heap_plans *plans;
    struct heap_plan plan; // as for its executable
    uint64_t bias;
    struct plan_chain *chain; // NULL until BPF has the plan for this very process
    uint32_t borrowed;        // samples that were copied by another plan
    bool needs_process;       // a plan for its executable does not serve it
    bool is_extra;            // it copies no frames, so it yields to those that do
};

// The plans that BPF has for one process, a runtime each.
struct plan_chain {
    const struct process_plan *members[MAX_HEAP_PARTS];
    size_t count;
    uint64_t start_stack;
    uint32_t pid;
};

// Fills in the plan's `id`. All of its bytes that are not in use must be zero.
void process_plan_init(struct process_plan *own, struct heap_plans *plans,
                       const struct heap_plan *plan, uint64_t bias);
// What this plan has copied with a sample, or nothing. Positions count from the first plan's bytes.
struct reader process_plan_bytes(const struct process_plan *own, const struct sample *sample);
// Comes after each sample, and gives BPF what it turns out to lack. From then on neither the plan
// nor the process's chain may move, until the plan is withdrawn.
void process_plan_follow(struct process_plan *own, struct plan_chain *chain,
                         const struct sample *sample, bool lacks_frames);
void process_plan_withdraw(struct process_plan *own);
