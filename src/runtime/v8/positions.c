#include "runtime/v8/positions.h"

// The check of the stack, as a function begins, counts as lying before its bytecode.
#define ENTRY_OFFSET (-1)
#define IS_EXTERNAL 1
#define CHARACTER_BITS 30
#define INLINING_BITS 16
#define OPERAND_WIDTHS 3
// The first bytecodes widen the operands of the next: twice, four times, and both for a debugger.
#define PREFIX_COUNT 4

struct v8_position v8_position_unpack(uint64_t packed)
{
    int32_t character = packed >> 1 & ((1 << CHARACTER_BITS) - 1);
    int32_t inlining = packed >> (1 + CHARACTER_BITS) & ((1 << INLINING_BITS) - 1);
    return (struct v8_position){packed & IS_EXTERNAL ? V8_NO_CHARACTER : character - 1,
                                inlining - 1};
}

static void add_point(v8_points *points, int64_t offset, struct v8_position position)
{
    if (!points->count ||
        memcmp(&points->items[points->count - 1].position, &position, sizeof(position)) != 0)
        vec_push(points, (struct v8_point){(int32_t)offset, position});
}

void v8_points_decode(v8_points *points, struct reader table, bool has_flags)
{
    int64_t offset = ENTRY_OFFSET;
    for (uint64_t packed = 0; reader_left(&table);) {
        offset += (uint32_t)reader_uleb(&table) >> (has_flags ? 2 : 1);
        uint64_t zigzag = reader_uleb(&table);
        packed += zigzag >> 1 ^ -(zigzag & 1);
        if (table.failed || offset > INT32_MAX)
            break;
        add_point(points, offset, v8_position_unpack(packed));
    }
    vec_shrink(points);
}

static void skip_bytecode(struct reader *bytecode, struct reader sizes)
{
    size_t count = sizes.size / OPERAND_WIDTHS, width = 0, code = reader_u8(bytecode);
    if (code < PREFIX_COUNT) {
        width = 1 + code % 2;
        code = reader_u8(bytecode);
    }
    reader_seek(&sizes, width * count + code);
    size_t size = reader_u8(&sizes);
    reader_bytes(bytecode, code < count && size ? size - 1 : SIZE_MAX);
}

void v8_points_of_baseline(v8_points *points, struct reader table, struct reader bytecode,
                           struct reader sizes, const v8_points *of_bytecode)
{
    add_point(points, 0, v8_position_at(of_bytecode, ENTRY_OFFSET));
    for (uint64_t offset = reader_uleb(&table); reader_left(&table) && offset <= INT32_MAX;) {
        add_point(points, (int64_t)offset, v8_position_at(of_bytecode, (int64_t)bytecode.position));
        offset += (uint32_t)reader_uleb(&table);
        skip_bytecode(&bytecode, sizes);
    }
    // Both end together, unless the sizes are not those of this build.
    if (bytecode.failed || reader_left(&bytecode))
        points->count = 0;
    vec_shrink(points);
}

struct v8_position v8_position_at(const v8_points *points, int64_t offset)
{
    size_t before = COUNT_LEADING(i, points->count, points->items[i].offset <= offset);
    return before ? points->items[before - 1].position : V8_NOWHERE;
}
