// Steps over the code of PHP's JIT (ext/opcache/jit).
//
// The interpreter, execute_ex(), jumps to that code, which goes on in the interpreter's frame. So
// the interpreter's own rule leads to the caller, once what the stubs have pushed is taken off.
#pragma once

#include "base/pacing.h"
#include "runtime/php/stubs.h"
#include "runtime/runtime.h"

// PCRE's code lies in further mappings, which are then not looked at again.
#define MAX_OTHER_MAPPINGS 16

struct php_jit {
    uint64_t interpreter, interpreter_end; // its owner sets these, and zeroes the rest
    uint64_t in_interpreter;               // where its frame is whole; 0 until the buffer is found
    struct php_stubs stubs;
    uint64_t buffer_end;
    uint64_t others[MAX_OTHER_MAPPINGS]; // their ends
    size_t other_count;
    struct debt looking;
};

void php_jit_free(struct php_jit *php);
bool php_jit_has(const struct php_jit *php, uint64_t address);
// As a runtime's `step`.
bool php_jit_step(struct php_jit *php, const struct runtime_sample *sample,
                  struct unwind_step *step);
