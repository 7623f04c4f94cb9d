// The stacks and names of the tasks of all processes, which outlast batches. It belongs to the
// thread that drains.
#pragma once

#include "recorder/batch.h"
#include "unwind/ending.h"

// No stack, or one that is not shown.
#define NO_TASK_STACK 0
// The region of a frame in the code of the process's executable.
#define REGION_OF_PROGRAM 0

struct task_store {
    struct frame_table frames; // a location in REGION_RUNTIME has one of these as its offset
    struct intern stacks, names;
    size_t label_memory;
};

void task_store_init(struct task_store *store);
void task_store_free(struct task_store *store);

// Leaf first. When the store is full, new stacks are all one.
uint32_t task_store_add_stack(struct task_store *store, const struct location *frames, size_t depth,
                              enum stack_ending ending);
bool task_store_is_full(const struct task_store *store);
enum stack_ending task_store_ending(const struct task_store *store, uint32_t stack);
// `used` counts the names of one process. Past the limits, new names are all one.
uint32_t task_store_add_name(struct task_store *store, const char *name, size_t *used);

static inline const char *task_store_name(const struct task_store *store, uint32_t name)
{
    return intern_bytes(&store->names, name);
}

typedef VEC(uint32_t) location_ids;

// Sets the ids of a stack's frames in a batch. `code` may be NULL if it has no frames there.
void task_store_list(const struct task_store *store, uint32_t stack, struct mapping *code,
                     pid_t pid, struct batch *batch, location_ids *ids);
// For a stack of runtime frames, as stack_edits_put_under().
void task_store_put_under(const struct task_store *store, uint32_t stack, struct stack_edits *edits,
                          size_t index);
