// The functions of WebAssembly modules. Their code never moves, and as long as a module lives, no
// address in it is used twice.
#pragma once

#include "runtime/v8/functions.h"

// The function at an address in the module that has this script, or NULL.
struct v8_function *v8_wasm_find(struct v8_functions *functions, const struct v8_script_id *id,
                                 uint64_t address);
// Comes before the functions are emptied.
void v8_wasm_free_all(struct v8_functions *functions);
