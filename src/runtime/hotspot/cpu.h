// All that differs between HotSpot's ports: registers, frames, and sequences of instructions that
// its compilers emit. Each architecture has one file that fills this in.
#pragma once

#include "code/effects.h"

// The most that call_target_before() looks at.
#define LONGEST_CALL_SIZE 13

// Registers go by their DWARF numbers. A function looks at the reader's position.
struct jvm_cpu {
    const struct arch *arch;
    uint8_t method_register;       // as the interpreter is entered
    uint8_t position_register;     // the interpreter's, in the bytecodes
    uint8_t caller_sp_register;    // as the interpreter is entered
    uint8_t exception_pc_register; // as the stub for exceptions is entered
    // The words from an interpreted frame's pointer down to its position in the bytecodes.
    uint8_t position_depth;
    // The stub that calls Java has no blob of its own. This is its extent around its return
    // address.
    uint16_t call_stub_before, call_stub_after;

    // The reader is at a debug point.
    bool (*is_poll)(struct reader code);
    // Whether a stub for safepoints is entered from a signal handler.
    bool (*lacks_return_address)(struct reader code);
    // Among the stubs that end a method: one through which it calls another.
    bool (*starts_call_stub)(struct reader code);
    bool (*starts_routine)(struct reader code);
    // Where the code of a piece of the interpreter starts, given the address after its header.
    uint64_t (*codelet_start)(struct reader code, uint64_t address);
    // Where the call that ends at the reader's end leads, or 0. That end is at `return_address`.
    // NULL where there is a link register.
    uint64_t (*call_target_before)(struct reader code, uint64_t return_address);
    // When a method is retired, its first instruction is overwritten. This puts one back that has
    // the same effect on the stack.
    void (*restore_method_entry)(uint8_t *entry, size_t size, uint32_t frame_size);
    // Puts right what the decoder cannot know of an instruction.
    void (*amend_effects)(struct reader code, bool is_exception_stub, struct effects *effects);
    // Finds the field of a thread that the return barrier of continuations first loads; or 0.
    uint32_t (*continuation_field)(struct reader code);
};

// For one version of Java.
struct jvm_cpu jvm_cpu_x86_64(uint32_t version);
struct jvm_cpu jvm_cpu_arm64(uint32_t version);

// The bytes by which a call moves the stack pointer.
static inline int32_t jvm_cpu_call_size(const struct jvm_cpu *cpu)
{
    return cpu->arch->has_link_register ? 0 : cpu->arch->word_size;
}
