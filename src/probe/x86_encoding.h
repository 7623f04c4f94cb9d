// What the bytes of an x86 instruction say, where Capstone cannot be relied on. Versions 4 and 5
// each give some wrong sizes, and a probe inside the next instruction would corrupt the program.
#pragma once

#include "base/reader.h"

struct x86_encoding {
    uint32_t size;     // 0 unless the opcode lies in a group whose instructions all share one form
    bool is_trap;      // ud0 or ud1
    bool is_vector;    // VEX or EVEX
    bool is_ambiguous; // a 16-bit branch, which Intel's and AMD's processors read differently
};

struct x86_encoding x86_encoding_of(struct reader code, bool is_64_bit);
