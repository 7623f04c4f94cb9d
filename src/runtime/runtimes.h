// The runtimes that one process runs: found by the files that it maps, and applied to its stacks.
#pragma once

#include "runtime/budget.h"
#include "runtime/runtime.h"

// Ends with NULL. Where two could name a frame, the earlier one does.
extern const struct runtime *const all_runtimes[];

// The runtimes' symbols as for symbol_match_find(), in their order: a string to free.
char *runtimes_symbol_groups(void);
// In a worker: as symbol_match_find(), and lets the runtimes recognize and examine the file.
struct symbol_match *runtimes_examine(const struct elf_file *file, const char *groups);

struct runtime_host {
    struct target_host targets;
    // Has the mapping's file opened and examined for runtimes_symbol_groups(), if that can be done
    // now. It takes the context of `targets`.
    void (*examine)(void *context, struct mapping *mapping);
    struct heap_plans *plans;
    struct images *images;
    size_t *jit_memory;
    struct cache_budget *caches; // whose `forget` is runtimes_forget()
};

struct runtimes;
struct context_watch;

// The host and the process outlive it.
struct runtimes *runtimes_new(const struct runtime_host *host, const struct process *process);
// Accepts NULL.
void runtimes_free(struct runtimes *runtimes);
void runtimes_forget(void *runtimes);

// Whether its walks are likely to need suspending. Accepts NULL.
bool runtimes_read_memory(const struct runtimes *runtimes);
// Whether a process like this one must be sampled and drained before it ends. Accepts NULL.
bool runtimes_need_live_process(const struct runtimes *runtimes);
// Comes after each sample. Returns whether the next should be drained at once. Accepts NULL.
bool runtimes_want_next_sample(struct runtimes *runtimes, uint64_t time);

// For the first of them that has tasks, or NULL. Accepts NULL.
struct task_reader *runtimes_new_task_reader(const struct runtimes *runtimes);

// As unwind_stack(), with the help of the runtimes, which it also discovers.
void runtimes_unwind(struct runtimes *runtimes, const struct sample *sample,
                     const struct unwind_input *input, struct user_stack *stack);
// Adds the ids of the sample's span, and the labels that the program has set. It comes next.
void runtimes_label(struct runtimes *runtimes, struct runtime_sample sample,
                    struct context_watch *watch, bool may_wait, struct stack_edits *edits);
// Adds to the edits.
void runtimes_rewrite(struct runtimes *runtimes, const struct sample *sample,
                      const struct unwind_input *input, const struct user_stack *stack,
                      struct stack_edits *edits);
// Follows each runtimes_unwind(), and any rewriting. Until then the caches are not forgotten.
void runtimes_end_walk(struct runtimes *runtimes, uint64_t time);
// During runtimes_unwind(), before rules are derived from a file's code. That takes 0.3 s for V8's
// builtins, which its module steps over. On true the stack is walked again, once that is attached.
bool runtimes_put_off_analysis(struct runtimes *runtimes, const struct object *object);
