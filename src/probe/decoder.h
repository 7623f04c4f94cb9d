// Machine code in, what matters for control flow out: arm64, and x86-64 and i386 through
// Capstone 4 or 5.
#pragma once

#include "base/error.h"
#include "base/reader.h"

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

struct decoder;

// Linking Capstone would cost each of profd's processes 1.7 MiB of relocated tables, so it is
// loaded on demand. A worker calls this before it loses the right to open files.
void decoder_preload(void);

struct decoder *decoder_new(uint16_t machine, struct error *error);
void decoder_free(struct decoder *decoder);
DEFINE_CLEANUP(struct decoder *, decoder_free)
// Decodes the instruction at the reader's position, which lies at `address`.
bool decoder_read(struct decoder *decoder, struct reader code, uint64_t address,
                  struct instruction *out);
