// Machine code in, what matters for probes out.
#pragma once

#include "unwind/arch.h"

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_PADDING,
    INSTRUCTION_CALL,
    INSTRUCTION_BRANCH, // conditional
    INSTRUCTION_JUMP,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_RETURN,
    INSTRUCTION_STOP,    // a trap, or a call that does not return
    INSTRUCTION_UNKNOWN, // bytes that could not be decoded
};

struct instruction {
    uint64_t address;
    uint64_t target; // of a direct call or jump; else the address of data that it names, or 0
    uint32_t size;
    enum instruction_kind kind;
    bool is_probeable;
    bool writes_memory;
    bool is_vector;
    bool loads_exclusive, stores_exclusive; // on arm64, the two ends of an atomic sequence
};

// Decodes the instruction at the reader's position, which lies at `address`.
bool decoder_read(const struct arch *arch, struct reader code, uint64_t address,
                  struct instruction *out);
