// The table that follows the instructions of optimized code, and lists its calls.
#pragma once

#include "base/reader.h"
#include "base/vec.h"

struct v8_call {
    uint32_t return_offset;
    uint32_t entry; // in the code's data for the deoptimizer
    uint32_t exit;  // where it returns to instead, once the code has been deoptimized
};
typedef VEC(struct v8_call) v8_calls;

struct v8_safepoint_format {
    bool has_slot_count; // before all else
    bool is_maglev;
};

// This much of a table tells its whole size.
#define V8_SAFEPOINTS_HEAD 16
uint64_t v8_safepoints_size(struct reader head, struct v8_safepoint_format format);
// Those that can be deoptimized, in the order of their offsets.
void v8_calls_decode(v8_calls *calls, struct reader table, struct v8_safepoint_format format);
