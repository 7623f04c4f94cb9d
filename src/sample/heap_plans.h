// Tells the BPF programs which heap frames to copy with the samples of a process, and with those of
// later processes that run the same executable. It belongs to the thread that drains.
#pragma once

#include "base/macros.h"
#include "heap_record.h"
#include "sample/recipe_store.h"
#include "sample_record.h"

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
    uint64_t planned_at;
    uint32_t pid;       // 0 until BPF has a plan for this very process
    uint32_t borrowed;  // samples that were copied by another plan
    bool needs_process; // a plan for its executable does not serve it
};

// Fills in the plan's `id`. All of its bytes that are not in use must be zero.
void process_plan_init(struct process_plan *own, struct heap_plans *plans,
                       const struct heap_plan *plan, uint64_t bias);
// Whether a sample's heap bytes were copied as this plan would have it.
bool process_plan_fits(const struct process_plan *own, const struct sample_record *record);
// Comes after each sample, and gives BPF what it turns out to lack.
void process_plan_follow(struct process_plan *own, const struct sample_record *record,
                         bool lacks_frames);
void process_plan_withdraw(const struct process_plan *own);
