#include "runtime/python/code.h"

#include "heap_record.h"

#define CODE_UNIT_SIZE 2
#define NO_LINE_IN_3_10 (-128)

// The kinds of entry since 3.11. Those below the first are on the same line as the one before.
enum location_kind {
    LOCATION_SAME_LINE = 10, // and the next two are one and two lines on
    LOCATION_NO_COLUMNS = 13,
    LOCATION_LONG = 14,
    LOCATION_NONE = 15,
};

// Pairs of steps in the bytecode and in the source; each is where a line starts.
static uint32_t line_in_3_9(struct reader table, uint32_t line, uint32_t instruction)
{
    for (uint32_t start = 0; reader_left(&table) >= 2;) {
        start += reader_u8(&table);
        if (start > instruction)
            return line;
        line += (int8_t)reader_u8(&table);
    }
    return table.size < MAX_PYTHON_LINE_TABLE ? line : 0;
}

// The same pairs, but each covers a range.
static uint32_t line_in_3_10(struct reader table, uint32_t line, uint32_t instruction)
{
    for (uint32_t end = 0; reader_left(&table) >= 2;) {
        end += reader_u8(&table);
        int8_t step = (int8_t)reader_u8(&table);
        line += step == NO_LINE_IN_3_10 ? 0 : step;
        if (end > instruction)
            return step == NO_LINE_IN_3_10 ? 0 : line;
    }
    return 0;
}

// Six bits in each byte, and the sign in the lowest of all.
static uint32_t read_line_step(struct reader *table)
{
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 64; byte & 64 && shift < 32; shift += 6) {
        byte = reader_u8(table);
        value |= (byte & 63) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

// Only the first byte of an entry has its top bit set, so the columns need no decoding.
static uint32_t line_since_3_11(struct reader table, uint32_t line, uint32_t instruction)
{
    for (uint32_t end = 0; reader_left(&table);) {
        uint8_t head = reader_u8(&table), kind = head >> 3 & 15;
        if (!(head & 128))
            continue;
        if (kind == LOCATION_NO_COLUMNS || kind == LOCATION_LONG)
            line += read_line_step(&table);
        else if (kind >= LOCATION_SAME_LINE && kind != LOCATION_NONE)
            line += kind - LOCATION_SAME_LINE;
        end += ((head & 7) + 1) * CODE_UNIT_SIZE;
        if (end > instruction)
            return kind == LOCATION_NONE || table.failed ? 0 : line;
    }
    return 0;
}

uint32_t python_line_at(unsigned minor, struct reader table, uint32_t first_line,
                        int32_t instruction)
{
    if (instruction < 0)
        return first_line;
    if (table.failed)
        return 0;
    uint32_t line = minor == 9    ? line_in_3_9(table, first_line, instruction)
                    : minor == 10 ? line_in_3_10(table, first_line, instruction)
                                  : line_since_3_11(table, first_line, instruction);
    return line <= INT32_MAX ? line : 0;
}
