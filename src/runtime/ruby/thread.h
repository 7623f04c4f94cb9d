// The recipe for a thread of Ruby: it emits the thread's state, and then its frames.
#pragma once

#include "runtime/recipe/plan.h"
#include "runtime/ruby/build.h"
#include "runtime/ruby/layout.h"

// Zeros for a thread that runs no Ruby.
struct ruby_thread {
    uint64_t context;
    uint64_t stack; // where the interpreter's begins
    uint64_t tag;   // the address of a variable on the native stack that belongs to the frames
    bool has_zjit, is_collecting;
};

struct recipe *ruby_make_recipe(const struct ruby_build *build, const struct ruby_layout *layout,
                                bool is_musl);
struct ruby_thread ruby_read_thread(struct recipe_output *output);
