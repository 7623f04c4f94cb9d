// What the registers and the stack hold where a piece of HotSpot's code is entered.
#pragma once

#include "code/frame.h"
#include "runtime/hotspot/cpu.h"

// The marks of code/frame.h. These two are for the stack pointers at entries.
enum {
    MARK_HERE,
    MARK_BELOW,
    FIRST_MARK,
};

// How a piece of code is entered.
enum code_kind {
    CODE_METHOD,            // by a call, and at its exception handlers with its whole frame
    CODE_STUB,              // by a call of its start
    CODE_FRAMELESS,         // by a call; it is filled bit by bit, with stubs that never push
    CODE_ADAPTERS,          // by a call of any part that no other leads to
    CODE_ROUTINES,          // by a call of any part that starts like a routine
    CODE_EXCEPTION_STUB,    // by a jump, with the return address in a register
    CODE_POLL_STUB,         // from a signal handler, without a return address
    CODE_STUB_TAIL,         // by a jump from a stub that has set the frame pointer
    CODE_INTERPRETER_ENTRY, // by a call, with the caller's stack pointer in a register
    CODE_HANDLE_ENTRIES,    // the same, at any part that no other leads to
    CODE_INTERPRETER_EXIT,  // at any such part, with an interpreted frame
    CODE_KIND_COUNT,
};

struct code_outline {
    const struct jvm_cpu *cpu;
    enum code_kind kind;
    uint32_t base; // added to the positions in the edges
    // Of a method. The frame's size includes the return address.
    uint32_t frame_size, entry, osr_entry, stubs;
};

static inline struct value from_cfa(int32_t offset)
{
    return (struct value){ORIGIN_CFA, offset};
}

static inline struct value above(struct value address, int32_t distance)
{
    return (struct value){address.origin, (int32_t)((uint32_t)address.offset + distance)};
}

void entry_state_of_kind(struct frame *frame, const struct jvm_cpu *cpu, enum code_kind kind);
// Code that has a frame of this size, with the return address on top; or none.
void entry_state_with_frame(struct frame *frame, const struct jvm_cpu *cpu, int32_t size);
// For code that nothing before it leads to. Returns whether it is entered from outside.
bool entry_state_at(struct frame *frame, struct reader code, size_t position,
                    const struct code_outline *outline);
