// The stretches of Go's runtime where a function's frame is not at the stack pointer. The runtime's
// tables do not tell of them, so they are found by their instructions, from Go 1.18 on.
#pragma once

#include "unwind/rule.h"

struct code {
    const char *bytes;
    size_t size;
};
// clang-format off
#define CODE(literal) {literal, sizeof(literal) - 1}
// clang-format on

enum go_frame_place {
    GO_FRAME_AT_REGISTER,      // at `base` plus `offset`
    GO_FRAME_OF_CALLBACK,      // at `base`, and it keeps the next outer one's place at `offset`
    GO_FRAME_OF_MORESTACK,     // there is none, and the caller's registers are parked
    GO_FRAME_OF_NEW_THREAD,    // there is none, and no caller
    GO_FRAME_FREED,            // though the table of frame sizes still has it
    GO_FRAME_AT_FRAME_POINTER, // if the function keeps one on x86-64; or else unknown
};

struct go_stretch {
    uint16_t machine;
    const char *function; // without "runtime."
    // It begins after one instruction, and ends with another or with the function.
    struct code after, through;
    enum go_frame_place frame;
    uint8_t base;
    int16_t offset;
};

// Those of a function are in the order of its code. The last has no machine.
extern const struct go_stretch go_stretches[];
