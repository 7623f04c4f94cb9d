// A function makes room on the stack some time before it fills that. Until then its frame may hold
// the return addresses of earlier calls, so its size must be known.
#pragma once

#include "base/reader.h"
#include "runtime/beam/layout.h"

struct beam_innermost {
    enum beam_convention convention;
    uint64_t function, function_end;
    uint64_t address;   // of the next instruction
    struct reader code; // from there on
};

// Where the function's return address is.
struct beam_exit {
    enum {
        BEAM_EXIT_UNKNOWN,
        BEAM_EXIT_FROM_TOP,
        BEAM_EXIT_FROM_FP
    } base;
    uint32_t offset; // with a sign
};

// Follows the code out of the function.
struct beam_exit beam_find_exit(const struct beam_innermost *frame);
