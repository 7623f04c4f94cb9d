// The length and the outline of an x86-64 instruction.
#pragma once

#include "base/reader.h"

#define MAX_INSTRUCTION_SIZE 15

struct x86_instruction {
    uint8_t size;
    uint8_t map; // 0 for one-byte opcodes, 1 after 0F, 2 after 0F 38, 3 after 0F 3A
    uint8_t opcode;
    bool has_operands;
    uint8_t mode, reg, rm; // of ModRM, with REX's extensions; without it `rm` is in the opcode
    int64_t immediate;
};

// False for bytes that are cut off, or no instruction that V8 emits.
bool x86_decode(struct reader code, struct x86_instruction *out);
