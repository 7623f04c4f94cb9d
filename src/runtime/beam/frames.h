// Reads what the recipe of copy.h has emitted.
#pragma once

#include "runtime/beam/copy.h"
#include "runtime/recipe/plan.h"

struct beam_head {
    uint64_t place; // an `enum beam_place`
    uint64_t process, top;
    uint64_t thread_top_address;
    struct reader thread_top;
};

// False if no Erlang process was running.
bool beam_read_head(struct recipe_output *output, struct beam_head *head);
// Inserts the frames that follow the head, and returns how many. `fp` is the JIT's %rbp, or 0.
size_t beam_read_frames(struct recipe_output *output, const struct beam_head *head, uint64_t fp,
                        struct stack_edits *edits, size_t position);
