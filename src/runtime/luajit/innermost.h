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

// Where the walk goes on, unless `base` and `pc` are those of a frame.
struct luajit_starts {
    struct recipe_label at_link; // the frame at `base` is being entered or left; `link` is set
    struct recipe_label outside; // so is the VM's C frame, and `base` is that of its caller
    struct recipe_label lost;
};

// `state` is the VM's. `traces` is how far the pointer to the table of traces lies from the
// variable with a trace's base, or 0.
void luajit_find_innermost(struct recipe *recipe, const struct luajit_walk *walk,
                           struct recipe_value state, struct recipe_value traces,
                           const struct luajit_starts *starts);
// The word at `base` plus an offset. In an inlined frame it is 0 unless it is a constant.
struct recipe_value luajit_load_slot(struct recipe *recipe, const struct luajit_walk *walk,
                                     int offset);
// The base of the frame that a program counter as a link leads to.
struct recipe_value luajit_caller_base(struct recipe *recipe, struct recipe_value base,
                                       struct recipe_value link);
