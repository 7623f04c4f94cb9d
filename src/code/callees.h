// What a call can be told to do, from the code that it leads to.
#pragma once

#include "base/u64map.h"
#include "code/effects.h"

enum callee_kind {
    CALLEE_UNKNOWN = 1,
    CALLEE_IMPORTED, // a stub that leads to another file
    CALLEE_RETURNS,
    CALLEE_TELLS_ADDRESS, // i386 code learns its own so, and keeps all other registers
    CALLEE_NEVER_RETURNS,
};

struct callee {
    enum callee_kind kind;
    uint16_t detail; // the bytes of arguments that it pops; or the register for the address
};

// Zeroed but for the first two, it is empty.
struct callees {
    const struct program *program;
    size_t budget; // of instructions; without any, a callee is unknown
    struct u64map known;
    unsigned depth;
};

void callees_free(struct callees *callees);
// For a call or a jump, direct or not.
struct callee callees_examine(struct callees *callees, const struct effects *call);

// Sets the range of addresses that a function's own code lies in. False if it may go on elsewhere,
// or is too long to follow.
bool function_reach(const struct program *program, uint64_t address, uint64_t *start,
                    uint64_t *end);
