// The parts of the recipe for the JIT of arm64 (jit/arm/beam_asm.hpp). It stays on the thread's
// stack, and keeps the top of the Erlang stack in a register that C preserves.
#pragma once

#include "runtime/recipe/builder.h"

// Sets `top` to that register, or to where C seems to have saved it; or else goes to `none`.
// `base` is where the VM's registers are, and `heap` the start of the process's memory.
void beam_arm64_guess_top(struct recipe *recipe, struct recipe_value base, struct recipe_value heap,
                          struct recipe_value heap_size, struct recipe_value top,
                          struct recipe_label none);
// Sets the address to 0 if it is in a jump that passes on a call. The assembler puts those among
// the code of other functions.
void beam_arm64_forget_veneer(struct recipe *recipe, struct recipe_value address);
// Returns the return address that is not on the Erlang stack, or else goes to `none`.
// `is_in_function` tells whether the program counter is in an Erlang function.
struct recipe_value beam_arm64_find_link(struct recipe *recipe, struct recipe_value base,
                                         struct recipe_value is_in_function,
                                         struct recipe_label none);
