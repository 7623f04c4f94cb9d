#include "runtime/dotnet/debug_info.h"

// An entry takes about 3 bytes, and there is about one for each statement.
#define MAX_BOUNDS_SIZE (32 * KIB)
#define MAX_HEADER_SIZE 24
#define MAX_NIBBLES 11

#define HAS_PATCHPOINTS 1
#define HAS_INLINING 2
#define SOURCE_TYPE_BITS 2

// What stands for an IL offset. Real ones follow.
enum {
    IN_EPILOGUE,
    IN_PROLOGUE,
    UNMAPPED,
    FIRST_IL_OFFSET,
};

struct bit_reader {
    struct reader bytes;
    uint64_t held;
    unsigned held_count;
};

// Up to 32 of them, the lowest first.
static uint32_t read_bits(struct bit_reader *reader, unsigned count)
{
    for (; reader->held_count < count; reader->held_count += 8)
        reader->held |= (uint64_t)reader_u8(&reader->bytes) << reader->held_count;
    uint32_t value = reader->held & ((1ULL << count) - 1);
    reader->held >>= count;
    reader->held_count -= count;
    return value;
}

static uint32_t read_nibbles(struct bit_reader *reader)
{
    uint32_t value = 0;
    for (size_t i = 0; i < MAX_NIBBLES; i++) {
        uint32_t nibble = read_bits(reader, 4);
        value = value << 3 | (nibble & 7);
        if (nibble < 8)
            return value;
    }
    reader->bytes.failed = true;
    return 0;
}

uint64_t debug_info_skip_extras(struct remote *remote, uint64_t address, unsigned version)
{
    const size_t word = sizeof(uint32_t);
    uint8_t flags = remote_number(remote, address++, 1);
    if (flags & HAS_PATCHPOINTS) {
        // The number of locals, five more words and padding, and a word for each local.
        uint64_t count = address + (version >= 10 ? 2 : 1) * sizeof(uint64_t);
        address = count + (6 + remote_number(remote, count, word)) * word;
    }
    if (flags & HAS_INLINING)
        address += word + remote_number(remote, address, word);
    return flags & ~(HAS_PATCHPOINTS | HAS_INLINING) ? 0 : address;
}

static void add_bound(line_list *lines, const line_list *il_lines, uint32_t offset, uint32_t il)
{
    if (il == IN_EPILOGUE)
        return;
    uint32_t line = il == UNMAPPED      ? 0
                    : il == IN_PROLOGUE ? il_lines->items[0].line
                                        : line_at(il_lines, il - FIRST_IL_OFFSET);
    if (!lines->count || lines->items[lines->count - 1].line != line)
        vec_push(lines, {offset, line});
}

static void decode_bounds(struct reader bytes, enum bounds_format format, const line_list *il_lines,
                          line_list *lines)
{
    struct bit_reader reader = {.bytes = bytes};
    uint32_t count = read_nibbles(&reader), offset = 0, step_bits = 0, il_bits = 0;
    if (format == BOUNDS_IN_BITS) {
        step_bits = read_nibbles(&reader) + 1;
        il_bits = read_nibbles(&reader) + 1;
        reader = (struct bit_reader){.bytes = reader.bytes};
        reader.bytes.failed |= step_bits > 32 || il_bits > 32;
    }
    for (; count && !reader.bytes.failed; count--) {
        uint32_t il;
        if (format == BOUNDS_IN_BITS) {
            read_bits(&reader, SOURCE_TYPE_BITS);
            offset += read_bits(&reader, step_bits);
            il = read_bits(&reader, il_bits);
        } else {
            offset += read_nibbles(&reader);
            il = read_nibbles(&reader);
            read_nibbles(&reader);
        }
        add_bound(lines, il_lines, offset, il);
    }
    if (reader.bytes.failed)
        lines->count = 0;
}

void debug_info_map_lines(struct remote *remote, uint64_t address, enum bounds_format format,
                          const line_list *il_lines, line_list *lines)
{
    uint8_t head[MAX_HEADER_SIZE];
    struct bit_reader header = {
        .bytes = reader_of(head, remote_read_some(remote, address, head, sizeof(head)))};
    uint32_t size = read_nibbles(&header);
    read_nibbles(&header);
    if (header.bytes.failed || !size || size > MAX_BOUNDS_SIZE || !il_lines->count)
        return;
    AUTO_FREE uint8_t *bounds = xreallocarray(NULL, size, 1);
    decode_bounds(remote_read(remote, address + header.bytes.position, bounds, size), format,
                  il_lines, lines);
}
