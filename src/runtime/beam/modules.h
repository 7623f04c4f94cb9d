// The part of the recipe that finds the function and the line of an address. It does so anew in
// each sample, as nothing in the VM counts how often code was loaded.
#pragma once

#include "runtime/beam/copy.h"

struct beam_modules {
    struct recipe *recipe;
    const struct beam_layout *layout;
    struct recipe_value ranges, count, atom_pages;
    struct recipe_value lowest, highest; // no module lies outside
    // Variables
    struct recipe_value frame_count; // of different addresses that are in a function
    struct recipe_value start, size; // of the last module
    struct recipe_value alias;       // what is added to an address in it, to read that
    struct recipe_value may_seek_alias;
};

struct beam_modules beam_modules_open(struct recipe *recipe, const struct beam_layout *layout,
                                      const struct beam_globals *globals);
// Emits what copy.h describes for an address. `resumes_at` is the next instruction to run there.
void beam_modules_copy_frame(const struct beam_modules *modules, struct recipe_value address,
                             struct recipe_value resumes_at);
