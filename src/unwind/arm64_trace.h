// Finds the rule for arm64 code without CFI, such as the vdso and OpenSSL's assembly, by following
// its instructions to a return. A frame pointer would not do: a leaf leaves no trace on the stack,
// and a frame record may lie anywhere in its frame, so it does not give the caller's stack pointer.
#pragma once

#include "base/reader.h"
#include "unwind/rule.h"

#define ARM64_FIRST_CALLEE_SAVED 19
#define ARM64_FP 29
#define ARM64_LR 30
#define ARM64_SP 31
#define ARM64_INSTRUCTION_SIZE 4

// The instruction that holds this position, or 0 (which is none) outside the code.
static inline uint32_t arm64_instruction_at(const struct reader *code, size_t position)
{
    struct reader at = reader_at(code, position & ~(size_t)(ARM64_INSTRUCTION_SIZE - 1));
    return reader_u32(&at);
}

static inline bool arm64_is_call(uint32_t instruction)
{
    return (instruction & 0xfc000000) == 0x94000000 || // bl
           (instruction & 0xfefff000) == 0xd63f0000;   // blr, and those that authenticate
}

// Starts at the reader's position. Leaves the draft alone if no path leads to a return.
bool arm64_trace_to_return(const struct reader *code, struct rule_draft *draft);
