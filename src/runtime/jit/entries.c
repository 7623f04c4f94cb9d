#include "runtime/jit/entries.h"

#include <ctype.h>

#define MAX_LINE_SIZE (16 * KIB)

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_HEADER_SIZE 40
#define JITDUMP_COUNTS_CYCLES 1 // a flag
#define RECORD_HEADER_SIZE 16
#define LOAD_FIELDS_SIZE 40
#define UNWINDING_FIELDS_SIZE 24

enum {
    CODE_LOAD,
    CODE_MOVE,
    CODE_UNWINDING_INFO = 4
};

// A hexadecimal number and the blanks after it.
static bool take_number(const char **at, const char *end, uint64_t *value)
{
    const char *text = *at;
    if (end - text > 2 && text[0] == '0' && text[1] == 'x')
        text += 2;
    const char *digits = text;
    for (*value = 0; text < end && isxdigit((uint8_t)*text) && !(*value >> 60); text++)
        *value = *value << 4 | (*text <= '9' ? *text - '0' : (*text | 32) - 'a' + 10);
    for (*at = text; *at < end && isblank((uint8_t) * *at);)
        ++*at;
    return text > digits && *at > text;
}

// Lines read "START SIZE NAME".
void perf_map_parse(struct jit_cursor *cursor, struct reader bytes, jit_visitor *visit,
                    void *context)
{
    while (reader_left(&bytes)) {
        const char *line = (const char *)bytes.data + bytes.position, *at = line;
        const char *end = memchr(line, '\n', MIN(reader_left(&bytes), MAX_LINE_SIZE));
        bool is_whole = end;
        if (!is_whole && reader_left(&bytes) < MAX_LINE_SIZE)
            return;
        end = is_whole ? end : line + MAX_LINE_SIZE;
        struct jit_entry entry = {0};
        if (!cursor->is_in_long_line && take_number(&at, end, &entry.start) &&
            take_number(&at, end, &entry.size)) {
            entry.name = at;
            entry.name_size = strnlen(at, MIN(end - at, MAX_JIT_NAME));
            if (!visit(context, &entry))
                return;
        }
        cursor->is_in_long_line = !is_whole;
        cursor->offset += end - line + is_whole;
        reader_bytes(&bytes, end - line + is_whole);
    }
}

// Returns the size of the header, or 0.
static uint32_t read_header(struct jit_cursor *cursor, struct reader header)
{
    uint32_t magic = reader_u32(&header);
    reader_u32(&header); // the version
    uint32_t size = reader_u32(&header);
    reader_seek(&header, JITDUMP_HEADER_SIZE - sizeof(uint64_t));
    cursor->has_times = !(reader_u64(&header) & JITDUMP_COUNTS_CYCLES);
    cursor->is_broken = !header.failed && (magic != JITDUMP_MAGIC || size < JITDUMP_HEADER_SIZE);
    return header.failed || cursor->is_broken ? 0 : size;
}

// The data is .eh_frame, and then a search table. Returns false if it has to wait.
static bool read_unwinding(struct jit_cursor *cursor, struct reader record, uint32_t record_size)
{
    const uint32_t before = RECORD_HEADER_SIZE + UNWINDING_FIELDS_SIZE;
    if (record_size < before)
        return true;
    uint64_t size = reader_u64(&record), table_size = reader_u64(&record);
    if (!record.failed && table_size < size && size <= record_size - before)
        cursor->next_eh_frame =
            (struct dumped_eh_frame){.offset = cursor->offset + before, .size = size - table_size};
    return !record.failed;
}

// Returns the size of the record, or 0 if it has to wait. The machine code in it is not needed.
static uint32_t read_record(struct jit_cursor *cursor, struct reader record, jit_visitor *visit,
                            void *context)
{
    uint32_t kind = reader_u32(&record), size = reader_u32(&record);
    struct jit_entry entry = {.time = reader_u64(&record) * cursor->has_times};
    cursor->is_broken = !record.failed && size < RECORD_HEADER_SIZE;
    if (record.failed || cursor->is_broken)
        return 0;
    if (kind == CODE_UNWINDING_INFO)
        return read_unwinding(cursor, record, size) ? size : 0;
    if (kind != CODE_LOAD && kind != CODE_MOVE)
        return size;
    struct reader body =
        reader_slice(&record, MIN(size - RECORD_HEADER_SIZE, LOAD_FIELDS_SIZE + MAX_JIT_NAME));
    if (record.failed)
        return 0;
    reader_bytes(&body, 2 * sizeof(uint32_t) + sizeof(uint64_t)); // pid, tid and a second address
    if (kind == CODE_MOVE)
        entry.moved_from = reader_u64(&body);
    entry.start = reader_u64(&body);
    entry.size = reader_u64(&body);
    reader_u64(&body); // a serial number
    size_t left = kind == CODE_LOAD ? reader_left(&body) : 0;
    entry.name = reader_bytes(&body, left);
    entry.name_size = entry.name ? strnlen(entry.name, left) : 0;
    entry.eh_frame = cursor->next_eh_frame;
    if (!body.failed && !visit(context, &entry))
        return 0;
    if (kind == CODE_LOAD)
        cursor->next_eh_frame.size = 0;
    return size;
}

void jitdump_parse(struct jit_cursor *cursor, struct reader bytes, jit_visitor *visit,
                   void *context)
{
    while (reader_left(&bytes) && !cursor->is_broken) {
        uint32_t size = cursor->offset ? read_record(cursor, bytes, visit, context)
                                       : read_header(cursor, bytes);
        if (!size)
            return;
        cursor->offset += size;
        reader_bytes(&bytes, size);
    }
}
