#include "runtime/hotspot/method.h"

#include "base/buffer.h"
#include "base/text.h"
#include "runtime/hotspot/compressed.h"

// Longer names are cut.
#define MAX_SYMBOL_SIZE 1024
// The first read of a symbol and of a method; most need no second one.
#define USUAL_SYMBOL_SIZE 128
#define USUAL_BODY_SIZE 768
#define MAX_LINE_TABLE_SIZE (64 * KIB)
#define HAS_LINE_TABLE 1
#define LONG_LINE_ENTRY 0xff

struct reading {
    const struct jvm_layout *layout;
    struct remote *remote;
    struct buffer name, file;
    VEC(struct method_line) lines;
};

// Class files write a character beyond U+FFFF as two surrogates of three bytes each.
static void append_as_utf8(struct buffer *text, const uint8_t *bytes, size_t size)
{
    size_t copied = 0;
    for (size_t i = 0; i + 6 <= size; i++) {
        const uint8_t *at = bytes + i;
        if (at[0] != 0xed || at[1] >> 4 != 0xa || at[3] != 0xed || at[4] >> 4 != 0xb)
            continue;
        uint32_t code =
            0x10000 + ((at[1] & 15) << 16 | (at[2] & 63) << 10 | (at[4] & 15) << 6 | (at[5] & 63));
        uint8_t encoded[] = {0xf0 | code >> 18, 0x80 | (code >> 12 & 63), 0x80 | (code >> 6 & 63),
                             0x80 | (code & 63)};
        buffer_append(text, bytes + copied, i - copied);
        buffer_append(text, encoded, sizeof(encoded));
        copied = i + 6;
        i += 5;
    }
    buffer_append(text, bytes + copied, size - copied);
}

static bool append_symbol(struct reading *reading, uint64_t address, struct buffer *text)
{
    uint8_t bytes[MAX_SYMBOL_SIZE];
    uint64_t start = reading->layout->places[SYMBOL_BYTES];
    struct reader symbol =
        reader_of(bytes, remote_read_some(reading->remote, address, bytes, USUAL_SYMBOL_SIZE));
    size_t length = MIN(jvm_field(reading->layout, &symbol, SYMBOL_LENGTH), sizeof(bytes));
    reader_seek(&symbol, start);
    if (reader_left(&symbol) < length)
        symbol = remote_read(reading->remote, address + start, bytes, length);
    const uint8_t *name = reader_bytes(&symbol, length);
    if (!name || !length || memchr(name, 0, length))
        return false;
    append_as_utf8(text, name, length);
    return true;
}

static bool append_constant(struct reading *reading, uint64_t pool, const struct reader *header,
                            uint64_t index, struct buffer *text)
{
    uint64_t slot = pool + header->size + index * sizeof(uint64_t);
    return index && index < jvm_field(reading->layout, header, POOL_LENGTH) &&
           append_symbol(reading, remote_pointer(reading->remote, slot), text);
}

static bool read_names(struct reading *reading, const struct reader *body)
{
    const struct jvm_layout *layout = reading->layout;
    struct buffer *name = &reading->name;
    uint8_t bytes[MAX_JVM_STRUCT_SIZE];
    uint64_t pool = jvm_field(layout, body, BODY_POOL);
    struct reader header = remote_read(reading->remote, pool, bytes, layout->sizes[TYPE_POOL]);
    uint64_t holder = jvm_field(layout, &header, POOL_CLASS);
    if (!append_symbol(reading, jvm_fetch(layout, reading->remote, holder, CLASS_NAME), name))
        return false;
    // A hidden class, such as a lambda's, ends in an address that differs in each process.
    const char *suffix = strstr(name->data, "+0x"), *slash = strrchr(name->data, '/');
    buffer_append(&reading->file, name->data, slash ? slash + 1 - name->data : 0);
    if (suffix)
        buffer_truncate(name, suffix - name->data);
    uint64_t file = layout->version > 11 ? jvm_field(layout, &header, POOL_FILE)
                                         : jvm_fetch(layout, reading->remote, holder, CLASS_FILE);
    if (!append_constant(reading, pool, &header, file, &reading->file))
        buffer_truncate(&reading->file, 0);
    for (char *at = name->data; (at = strchr(at, '/'));)
        *at = '.';
    buffer_puts(name, ".");
    return append_constant(reading, pool, &header, jvm_field(layout, body, BODY_NAME), name);
}

// Returns whether the table ended within the reader.
static bool decode_lines(struct reading *reading, struct reader table)
{
    uint32_t bytecode = 0, line = 0, version = reading->layout->version;
    reading->lines.count = 0;
    for (uint8_t entry; (entry = reader_u8(&table));) {
        bytecode += entry == LONG_LINE_ENTRY ? compressed_difference(&table, version) : entry >> 3;
        line += entry == LONG_LINE_ENTRY ? compressed_difference(&table, version) : entry & 7;
        vec_push(&reading->lines, (struct method_line){bytecode, line});
    }
    return !table.failed;
}

// The table follows the bytecodes, and its length is not recorded.
static void read_lines(struct reading *reading, uint64_t address, const struct reader *body)
{
    const struct jvm_layout *layout = reading->layout;
    uint64_t start = layout->sizes[TYPE_BODY] + jvm_field(layout, body, BODY_CODE_SIZE);
    uint64_t end = jvm_field(layout, body, BODY_WORDS) * sizeof(uint64_t);
    uint64_t flags = jvm_field(layout, body, BODY_FLAGS);
    if (!(flags & HAS_LINE_TABLE) || end <= start || decode_lines(reading, reader_at(body, start)))
        return;
    size_t size = MIN(end - start, MAX_LINE_TABLE_SIZE);
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, size);
    if (!decode_lines(reading, remote_read(reading->remote, address + start, bytes, size)))
        reading->lines.count = 0;
}

static struct java_method *pack(const struct reading *reading)
{
    size_t count = reading->lines.count, lines_size = count * sizeof(struct method_line);
    size_t size =
        sizeof(struct java_method) + lines_size + reading->name.size + reading->file.size + 2;
    struct java_method *method = xcalloc(1, size);
    char *name = (char *)method->lines + lines_size, *file = name + reading->name.size + 1;
    method->memory = size;
    method->line_count = count;
    for (size_t i = 0; i < count; i++)
        method->lines[i] = reading->lines.items[i];
    text_copy(name, reading->name.size + 1, reading->name.data);
    text_copy(file, reading->file.size + 1, reading->file.size ? reading->file.data : "");
    method->function = (struct runtime_function){
        .name = name, .file = file, .start_line = java_method_line(method, 0)};
    return method;
}

struct java_method *java_method_read(const struct jvm_layout *layout, struct remote *remote,
                                     uint64_t address)
{
    struct reading reading = {.layout = layout, .remote = remote};
    uint8_t bytes[USUAL_BODY_SIZE];
    uint64_t body_address = jvm_fetch(layout, remote, address, METHOD_BODY);
    struct reader body =
        reader_of(bytes, remote_read_some(remote, body_address, bytes, sizeof(bytes)));
    struct java_method *method = NULL;
    if (body.size && read_names(&reading, &body)) {
        read_lines(&reading, body_address, &body);
        method = pack(&reading);
        method->bytecodes = body_address + layout->sizes[TYPE_BODY];
        method->bytecode_count = jvm_field(layout, &body, BODY_CODE_SIZE);
    }
    buffer_free(&reading.name);
    buffer_free(&reading.file);
    vec_free(&reading.lines);
    return method;
}

bool java_method_equal(const struct java_method *a, const struct java_method *b)
{
    size_t fixed = offsetof(struct java_method, lines);
    return a->bytecodes == b->bytecodes && a->bytecode_count == b->bytecode_count &&
           a->memory == b->memory && memcmp(a->lines, b->lines, a->memory - fixed) == 0;
}

// A compiler may list the entries in any order.
uint32_t java_method_line(const struct java_method *method, uint32_t bytecode)
{
    struct method_line best = {0};
    for (size_t i = 0; i < method->line_count; i++) {
        struct method_line entry = method->lines[i];
        if (entry.bytecode == bytecode)
            return entry.line;
        if (entry.bytecode < bytecode && entry.bytecode >= best.bytecode)
            best = entry;
    }
    return best.line;
}
