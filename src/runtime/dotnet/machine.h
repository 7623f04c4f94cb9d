// What differs between architectures. On Linux too, .NET describes frames in the formats of
// Windows.
#pragma once

#include "unwind/step.h"

// The longest epilogue of x86-64 that counts: its pops and the start of a jump.
#define EPILOGUE_SIZE 32

// A frame's place in a function, which is a method's body or one of its funclets.
struct function_place {
    struct reader unwind_data;
    uint64_t offset, size;
    // If it was interrupted, the bytes from there on; else none.
    struct reader *code;
};

struct clr_machine {
    const struct arch *arch;
    // Of an entry in a table of functions. It begins with the offset of the code, and ends with
    // that of the unwind data.
    size_t entry_size;
    // Gives the size of the unwind data, or 0, and that of the code.
    size_t (*measure)(struct reader entry, struct reader unwind_data, uint32_t *code_size);
    // Leaves the caller's registers. If it makes the reader of `code` fail, it needs more of that.
    enum stack_ending (*unwind)(const struct function_place *place, struct frame_state *state);
};

extern const struct clr_machine clr_x86_64, clr_arm64;

static inline enum stack_ending restore_register(struct frame_state *state, unsigned number,
                                                 uint64_t address)
{
    state->registers.known |= 1ULL << number;
    return stack_memory_read(state->memory, address, sizeof(uint64_t),
                             &state->registers.values[number]);
}
