// The recipe that copies the stack of the Erlang process that a scheduler runs.
//
// It emits nothing if there is no process. Otherwise:
//   an `enum beam_place`, the process, the top of its stack, and the word there;
//   with %rsp, unless it is dirty, a section with an address and the thread's stack from there;
//   for each address of code, innermost first, the slot that holds it (0 for none), and what
//   modules.h describes;
//   the slot that ends the stack.
#pragma once

#include "runtime/beam/layout.h"
#include "runtime/recipe/builder.h"

// An atom has 255 characters of up to 4 bytes.
#define MAX_BEAM_ATOM 1020
#define MAX_BEAM_PATH 512

enum beam_place {
    BEAM_IN_ERLANG,
    BEAM_IN_CALL,       // of C, for which the JIT has stored the top of the stack in the process
    BEAM_IN_QUICK_CALL, // for which it is in a register, as always without %rsp; a guess is emitted
    BEAM_IN_DIRTY_CALL, // on a thread that runs only C
    BEAM_LOST,          // the stack could not be found, and nothing follows
};

// The addresses of the VM's variables.
struct beam_globals {
    struct recipe_value ranges, code_index, atoms, normal_exit, purger;
};

void beam_copy_frames(struct recipe *recipe, const struct beam_layout *layout,
                      const struct beam_globals *globals, struct recipe_value scheduler);
