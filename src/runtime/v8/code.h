// A function's baseline and optimized code: the line at each address, and what was inlined there.
#pragma once

#include "runtime/v8/functions.h"

// The function's code that has the witness's bytes at its address, or NULL. The first looks among
// what was read before.
const struct v8_code *v8_code_find(struct v8_functions *functions, struct v8_function *function,
                                   const struct v8_witness *witness);
const struct v8_code *v8_code_read(struct v8_functions *functions, struct v8_function *function,
                                   const struct v8_seen_frame *seen,
                                   const struct v8_witness *witness);
// Whether this leads to the deoptimizer. A witness alone does not tell whose code that is.
bool v8_code_has_exit_at(const struct v8_code *code, uint64_t pc);
// Fills in up to MAX_INLINE_DEPTH frames, innermost first, and returns their count. It is 0 if
// functions may be inlined there that cannot be told.
size_t v8_code_frames(struct v8_functions *functions, const struct v8_code *code, uint64_t address,
                      struct runtime_frame *frames);
// Comes before the functions are emptied.
void v8_code_free_all(struct v8_functions *functions);
