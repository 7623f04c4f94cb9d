// Whether interrupted V8 code has a frame of its own. Many builtins never build one, and stale
// return addresses lie in the frames of the rest, so the stack alone cannot tell. The code can: it
// is followed from the program counter until it builds a frame, uses one, or returns.
#pragma once

#include "unwind/arch.h"

enum leaf_kind {
    LEAF_UNKNOWN,
    LEAF_FRAMED,
    LEAF_FRAMELESS, // the return address is at `offset` from sp, or in the link register
    LEAF_JUMPS,     // on arm64: frameless if it is a builtin, but baseline code leaves so too
    LEAF_BETWEEN,   // the caller's frame pointer is there, and the return address above it
};

struct leaf {
    enum leaf_kind kind;
    int64_t offset;
};

// Gives the code from an address on, for as long as the next call.
typedef struct reader code_source(void *context, uint64_t address);

struct leaf leaf_examine(const struct arch *arch, uint64_t pc, code_source *code_at, void *context);
