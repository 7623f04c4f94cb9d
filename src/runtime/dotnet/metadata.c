#include "runtime/dotnet/metadata.h"

#include "base/text.h"

#define SIGNATURE 0x424a5342
// The root has a version of up to 256 bytes, and the headers of about five streams.
#define MAX_ROOT_SIZE 512
#define MAX_TABLES_HEADER_SIZE (28 + 4 * TABLE_COUNT)
#define MAX_ROWS 0xffffff
#define HAS_EXTRA_DATA 0x40

// A column is a number of 2 or 4 bytes, an index into a heap, or an index into one of some tables.
#define T(table) (1ULL << (table))
enum column {
    END,
    U16,
    U32,
    STRING,
    GUID,
    BLOB,
    TO_TYPE,
    TO_FIELD,
    TO_METHOD,
    TO_PARAMETER,
    TO_EVENT,
    TO_PROPERTY,
    TO_MODULE_REFERENCE,
    TO_ASSEMBLY_REFERENCE,
    TO_DOCUMENT,
    ANY_TYPE,
    HAS_CONSTANT,
    HAS_ATTRIBUTE,
    HAS_MARSHAL,
    HAS_SECURITY,
    MEMBER_PARENT,
    HAS_SEMANTICS,
    ANY_METHOD,
    FORWARDED,
    IMPLEMENTATION,
    CONSTRUCTOR,
    SCOPE,
};

static const struct {
    uint8_t tag_bits;
    uint64_t tables;
} indexes[] = {
    [TO_TYPE] = {0, T(0x02)},
    [TO_FIELD] = {0, T(0x04)},
    [TO_METHOD] = {0, T(0x06)},
    [TO_PARAMETER] = {0, T(0x08)},
    [TO_EVENT] = {0, T(0x14)},
    [TO_PROPERTY] = {0, T(0x17)},
    [TO_MODULE_REFERENCE] = {0, T(0x1a)},
    [TO_ASSEMBLY_REFERENCE] = {0, T(0x23)},
    [TO_DOCUMENT] = {0, T(0x30)},
    [ANY_TYPE] = {2, T(0x01) | T(0x02) | T(0x1b)},
    [HAS_CONSTANT] = {2, T(0x04) | T(0x08) | T(0x17)},
    [HAS_ATTRIBUTE] = {5, T(0x00) | T(0x01) | T(0x02) | T(0x04) | T(0x06) | T(0x08) | T(0x09) |
                              T(0x0a) | T(0x0e) | T(0x11) | T(0x14) | T(0x17) | T(0x1a) | T(0x1b) |
                              T(0x20) | T(0x23) | T(0x26) | T(0x27) | T(0x28) | T(0x2a) | T(0x2b) |
                              T(0x2c)},
    [HAS_MARSHAL] = {1, T(0x04) | T(0x08)},
    [HAS_SECURITY] = {2, T(0x02) | T(0x06) | T(0x20)},
    [MEMBER_PARENT] = {3, T(0x01) | T(0x02) | T(0x06) | T(0x1a) | T(0x1b)},
    [HAS_SEMANTICS] = {1, T(0x14) | T(0x17)},
    [ANY_METHOD] = {1, T(0x06) | T(0x0a)},
    [FORWARDED] = {1, T(0x04) | T(0x06)},
    [IMPLEMENTATION] = {2, T(0x23) | T(0x26) | T(0x27)},
    [CONSTRUCTOR] = {3, T(0x06) | T(0x0a)},
    [SCOPE] = {2, T(0x00) | T(0x01) | T(0x1a) | T(0x23)},
};

// Tables follow each other without gaps, so all that can come before a needed one are here.
static const uint8_t schemas[][MAX_COLUMNS] = {
    [0x00] = {U16, STRING, GUID, GUID, GUID},
    [0x01] = {SCOPE, STRING, STRING},
    [TABLE_TYPE] = {U32, STRING, STRING, ANY_TYPE, TO_FIELD, TO_METHOD},
    [0x04] = {U16, STRING, BLOB},
    [TABLE_METHOD] = {U32, U16, U16, STRING, BLOB, TO_PARAMETER},
    [0x08] = {U16, U16, STRING},
    [0x09] = {TO_TYPE, ANY_TYPE},
    [0x0a] = {MEMBER_PARENT, STRING, BLOB},
    [0x0b] = {U16, HAS_CONSTANT, BLOB},
    [0x0c] = {HAS_ATTRIBUTE, CONSTRUCTOR, BLOB},
    [0x0d] = {HAS_MARSHAL, BLOB},
    [0x0e] = {U16, HAS_SECURITY, BLOB},
    [0x0f] = {U16, U32, TO_TYPE},
    [0x10] = {U32, TO_FIELD},
    [0x11] = {BLOB},
    [0x12] = {TO_TYPE, TO_EVENT},
    [0x14] = {U16, STRING, ANY_TYPE},
    [0x15] = {TO_TYPE, TO_PROPERTY},
    [0x17] = {U16, STRING, BLOB},
    [0x18] = {U16, TO_METHOD, HAS_SEMANTICS},
    [0x19] = {TO_TYPE, ANY_METHOD, ANY_METHOD},
    [0x1a] = {STRING},
    [0x1b] = {BLOB},
    [0x1c] = {U16, FORWARDED, STRING, TO_MODULE_REFERENCE},
    [0x1d] = {U32, TO_FIELD},
    [0x20] = {U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING},
    [0x21] = {U32},
    [0x22] = {U32, U32, U32},
    [0x23] = {U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB},
    [0x24] = {U32, TO_ASSEMBLY_REFERENCE},
    [0x25] = {U32, U32, U32, TO_ASSEMBLY_REFERENCE},
    [0x26] = {U32, STRING, BLOB},
    [0x27] = {U32, U32, STRING, STRING, IMPLEMENTATION},
    [0x28] = {U32, U32, STRING, IMPLEMENTATION},
    [TABLE_NESTING] = {TO_TYPE, TO_TYPE},
    [TABLE_DOCUMENT] = {BLOB, GUID, BLOB, GUID},
    [TABLE_METHOD_LINES] = {TO_DOCUMENT, BLOB},
};

static const uint8_t needed[] = {TABLE_TYPE, TABLE_METHOD, TABLE_NESTING, TABLE_DOCUMENT,
                                 TABLE_METHOD_LINES};

// A reader of as much as is there.
static struct reader read_some(const struct medium *medium, uint64_t start, void *out, size_t size)
{
    if (medium->remote)
        return reader_of(out, remote_read_some(medium->remote, start, out, size));
    struct reader at = reader_at(&medium->bytes, start);
    return reader_slice(&at, MIN(size, reader_left(&at)));
}

static uint8_t width_of(const uint32_t *rows, uint8_t wide_heaps, enum column column)
{
    if (column <= U32)
        return 2 * column;
    if (column <= BLOB)
        return wide_heaps >> (column - STRING) & 1 ? 4 : 2;
    for (uint64_t tables = indexes[column].tables; tables; tables &= tables - 1) {
        if (rows[__builtin_ctzll(tables)] >> (16 - indexes[column].tag_bits))
            return 4;
    }
    return 2;
}

static bool place_tables(struct metadata *metadata, const struct medium *medium, uint64_t start)
{
    uint8_t bytes[MAX_TABLES_HEADER_SIZE];
    struct reader header = read_some(medium, start, bytes, sizeof(bytes));
    reader_seek(&header, 6);
    uint8_t wide_heaps = reader_u16(&header);
    uint64_t present = reader_u64(&header);
    reader_u64(&header);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        metadata->rows[i] = present >> i & 1 ? reader_u32(&header) : 0;
        header.failed |= metadata->rows[i] > MAX_ROWS;
    }
    start += header.position + (wide_heaps & HAS_EXTRA_DATA ? sizeof(uint32_t) : 0);
    for (size_t table = 0, next = 0; table < ARRAY_SIZE(schemas); table++) {
        struct table_place place = {.start = start};
        for (size_t i = 0; i < MAX_COLUMNS; i++) {
            place.widths[i] = width_of(metadata->rows, wide_heaps, schemas[table][i]);
            place.row_size += place.widths[i];
        }
        if (table == needed[next])
            metadata->places[next++] = place;
        // The tables after an unknown one cannot be found.
        if (metadata->rows[table] && !place.row_size)
            break;
        start += (uint64_t)metadata->rows[table] * place.row_size;
    }
    return !header.failed;
}

bool metadata_open(struct metadata *metadata, const struct medium *medium, uint64_t start)
{
    *metadata = (struct metadata){0};
    uint8_t bytes[MAX_ROOT_SIZE];
    struct reader root = read_some(medium, start, bytes, sizeof(bytes));
    if (reader_u32(&root) != SIGNATURE)
        return false;
    reader_u64(&root);
    reader_bytes(&root, (uint64_t)reader_u32(&root) + sizeof(uint16_t));
    struct extent tables = {0};
    for (size_t streams = reader_u16(&root); streams && !root.failed; streams--) {
        struct extent stream = {.start = start + reader_u32(&root)};
        stream.size = reader_u32(&root);
        const char *name = reader_string(&root);
        reader_bytes(&root, -root.position % sizeof(uint32_t));
        if (text_equal(name, "#~"))
            tables = stream;
        else if (text_equal(name, "#Strings"))
            metadata->strings = stream;
        else if (text_equal(name, "#Blob"))
            metadata->blobs = stream;
        else if (text_equal(name, "#Pdb"))
            metadata->pdb = stream;
    }
    return !root.failed && tables.size && place_tables(metadata, medium, tables.start);
}

bool metadata_row(const struct metadata *metadata, const struct medium *medium,
                  enum metadata_table table, uint32_t row, uint32_t columns[MAX_COLUMNS])
{
    const uint8_t *which = memchr(needed, table, sizeof(needed));
    const struct table_place *place = &metadata->places[which - needed];
    if (!row || row > metadata->rows[table] || !place->row_size)
        return false;
    uint32_t bytes[MAX_COLUMNS];
    struct reader reader = read_some(medium, place->start + (uint64_t)(row - 1) * place->row_size,
                                     bytes, place->row_size);
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        columns[i] = place->widths[i] ? reader_uint(&reader, place->widths[i]) : 0;
    return !reader.failed;
}

struct reader metadata_blob(const struct metadata *metadata, const struct medium *medium,
                            uint32_t index)
{
    struct reader at = reader_at(&medium->bytes, metadata->blobs.start);
    struct reader heap = reader_slice(&at, metadata->blobs.size);
    reader_seek(&heap, index);
    return reader_slice(&heap, metadata_unsigned(&heap));
}

static uint32_t read_compressed(struct reader *reader, unsigned *bits)
{
    uint32_t value = reader_u8(reader);
    unsigned more = value < 0x80 ? 0 : value < 0xc0 ? 1 : 3;
    *bits = more == 0 ? 7 : more == 1 ? 14 : 29;
    for (; more; more--)
        value = value << 8 | reader_u8(reader);
    return value & ((1U << *bits) - 1);
}

uint32_t metadata_unsigned(struct reader *reader)
{
    unsigned bits;
    return read_compressed(reader, &bits);
}

int32_t metadata_signed(struct reader *reader)
{
    unsigned bits;
    uint32_t value = read_compressed(reader, &bits);
    return (int32_t)(value >> 1) - (int32_t)((value & 1) << (bits - 1));
}
