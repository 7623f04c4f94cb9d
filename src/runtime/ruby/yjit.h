// Steps over YJIT's code without reading it. However many methods call each other there, they share
// the one native frame that was made on the way in.
#pragma once

#include "runtime/recipe/builder.h"
#include "runtime/ruby/build.h"
#include "unwind/unwinder.h"

struct ruby_interpreter {
    const struct object *file;
    struct code_piece loop, core; // in the process
    struct code_piece compiled;   // what is known so far of the one region that YJIT writes to
};

static inline bool code_piece_has(struct code_piece piece, uint64_t address)
{
    return address >= piece.start && address < piece.end;
}

// For a frame in generated code, in the thread with this execution context, which may be 0.
// Returns false if it cannot be told for YJIT's.
bool yjit_step(struct ruby_interpreter *interpreter, uint64_t context,
               const struct unwind_input *input, struct unwind_step *step);

// The YJIT of 3.1 makes a frame the innermost before it fills it in. Until then, it looks like the
// last one in its place. Jumps to `label` if the thread is at that point.
void yjit_if_making_frame(struct recipe *recipe, struct recipe_value context,
                          struct recipe_label label);
