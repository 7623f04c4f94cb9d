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
    uint64_t sp, fp;    // `fp` is 0 if it is unknown
};

// Follows the code out of the function, and returns where its return address is; or else 0.
uint64_t beam_find_return_slot(const struct beam_innermost *frame);
