// Reads what the recipe of copy.h has emitted.
#pragma once

#include "runtime/beam/copy.h"
#include "runtime/recipe/plan.h"

struct beam_head {
    uint64_t place; // an `enum beam_place`
    uint64_t process, top, top_word;
    uint64_t thread_top_address;
    struct reader thread_top;
    enum beam_convention convention;
    uint64_t fp; // the JIT's %rbp, or 0; the caller sets it
};

// False if no Erlang process was running.
bool beam_read_head(struct recipe_output *output, enum beam_convention convention,
                    struct beam_head *head);
// Inserts the frames that follow the head. Returns whether there are any, or none belong there.
// If the innermost one's callers are in doubt, they are left out and the output is no longer whole.
bool beam_read_frames(struct recipe_output *output, const struct beam_head *head,
                      struct stack_edits *edits, size_t position);
