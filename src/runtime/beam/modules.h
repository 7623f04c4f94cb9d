// The part of the recipe that finds the function and the line of an address.
//
// It emits the address, or 0 if that is outside all modules. Any other is followed by its key. A
// key that is not known is followed by a word of `enum beam_finding`, and then:
//   for BEAM_HAS_FUNCTION, the arity, the locations of the function and of the address, a section
//   with the names of the module and the function, and one with the file's characters;
//   for BEAM_HAS_CODE, the function's bounds, and the next instruction's address with its code.
#pragma once

#include "runtime/beam/copy.h"

enum beam_finding {
    BEAM_HAS_FUNCTION = 1,
    BEAM_HAS_CODE = 2,   // it is the innermost function
    BEAM_LACKS_LINE = 4, // the table could not be read this time
};

struct beam_modules {
    struct recipe *recipe;
    const struct beam_layout *layout;
    struct recipe_value ranges, count, atoms;
    struct recipe_value lowest, span; // no module lies outside
    struct recipe_value era;          // within one, an address keeps its function
    // Variables
    struct recipe_value has_function; // whether an address so far was in one
    struct recipe_value start, size;  // of the last module
    struct recipe_value alias;        // what is added to an address in it, to read that
    struct recipe_value may_seek_alias;
};

struct beam_modules beam_modules_open(struct recipe *recipe, const struct beam_layout *layout,
                                      const struct beam_globals *globals);
// `resumes_at` is the next instruction to run at the address.
void beam_modules_copy_frame(const struct beam_modules *modules, struct recipe_value address,
                             struct recipe_value resumes_at);
