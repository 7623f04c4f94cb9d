// V8's tables that lead from an offset in code to a character of a script.
#pragma once

#include "base/reader.h"
#include "base/vec.h"

#define V8_NO_CHARACTER (-1)
#define V8_NOT_INLINED (-1)

struct v8_position {
    int32_t character;
    int32_t inlining; // an index in the code's list of inlined calls
};

#define V8_NOWHERE ((struct v8_position){V8_NO_CHARACTER, V8_NOT_INLINED})

// Each holds from its offset to that of the next.
struct v8_point {
    int32_t offset;
    struct v8_position position;
};
typedef VEC(struct v8_point) v8_points;

struct v8_position v8_position_unpack(uint64_t packed);
void v8_points_decode(v8_points *points, struct reader table, bool has_flags);
// For baseline code, whose table has only the size of what each bytecode became. `sizes` are those
// of the bytecodes, and `of_bytecode` their points.
void v8_points_of_baseline(v8_points *points, struct reader table, struct reader bytecode,
                           struct reader sizes, const v8_points *of_bytecode);
struct v8_position v8_position_at(const v8_points *points, int64_t offset);
