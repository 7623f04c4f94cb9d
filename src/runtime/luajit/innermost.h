// Finds a thread's innermost frame. Only while it runs a C function is that stored in the thread.
#pragma once

#include "runtime/lua/copy.h"

// The variables of a walk.
struct luajit_walk {
    struct recipe_value thread, c_frame, stack;
    struct recipe_value universe; // moved by the word that newer builds have more
    struct recipe_value base, pc, link;
    struct recipe_value guessed_base; // if it was taken from what looks like a saved register
    struct recipe_value trace_place;
    // Frames above `inlined_above` exist only in a snapshot of the running trace.
    struct recipe_value inlined_above, trace_base, trace, entries, entries_end;
};

// `state` is the VM's. `traces` is how far the pointer to the table of traces lies from the
// variable with a trace's base, or 0. It sets `base` and `pc`; or, for a frame that is being entered
// or left, sets `base` and `link` and jumps to `skip`.
void luajit_find_innermost(struct recipe *recipe, const struct luajit_walk *walk,
                           struct recipe_value state, struct recipe_value traces,
                           struct recipe_label skip, struct recipe_label lost);
// The word at `base` plus an offset. In an inlined frame it is 0 unless it is a constant.
struct recipe_value luajit_load_slot(struct recipe *recipe, const struct luajit_walk *walk,
                                     int offset);
// The base of the frame that a program counter as a link leads to.
struct recipe_value luajit_caller_base(struct recipe *recipe, struct recipe_value base,
                                       struct recipe_value link);
