// Runs x86-64 instructions on what is known without running them: where the return address and the
// caller's stack and frame pointers are. It is what CFI would say, for code that has none.
#pragma once

#include "code/x86.h"

// Saving all registers keeps copies of about five of these values.
#define MAX_KNOWN_SLOTS 8

enum value_origin {
    ORIGIN_UNKNOWN,
    ORIGIN_RETURN_ADDRESS,
    ORIGIN_CALLER_FP,
    ORIGIN_CALLER_SP,
    // Plus a position in the code: the stack pointer there, where it has moved by an unknown
    // amount.
    ORIGIN_STACK,
};

struct known_value {
    uint32_t origin;
    int32_t offset;
};

struct known_slot {
    struct known_value address, value;
};

// It has no padding, and what is not in use is zero, so it can be compared and hashed.
struct machine {
    struct known_value registers[X86_REGISTER_COUNT];
    struct known_slot slots[MAX_KNOWN_SLOTS];
};

enum source_kind {
    SOURCE_NONE,
    SOURCE_VALUE,  // a register plus an offset
    SOURCE_MEMORY, // the word at that address
};

// How to get a value from a thread's registers and stack.
struct value_source {
    int32_t offset;
    uint8_t kind, base;
    uint16_t base_slot; // with BASE_IN_STACK
};

// In place of a register: the word that lies `base_slot` above the stack pointer.
#define BASE_IN_STACK X86_REGISTER_COUNT

// Runs the instruction that ends at `position`, as if a branch were not taken and a call returned.
// Returns false if that has changed nothing.
bool machine_run(struct machine *machine, const struct x86_instruction *at, uint32_t position);
// Keeps what holds on both ways to a position.
void machine_merge(struct machine *machine, const struct machine *other, uint32_t position);
// Prefers the stack and frame pointers, which are all that is known of a caller.
struct value_source machine_find(const struct machine *machine, enum value_origin origin);
// Whether the frame pointer has been set, just below the return address.
bool machine_has_frame_pointer(const struct machine *machine);
