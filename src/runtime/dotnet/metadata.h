// The tables and heaps of ECMA-335, as assemblies and portable PDBs have them.
#pragma once

#include "runtime/remote.h"

enum metadata_table {
    TABLE_TYPE = 0x02,
    TABLE_METHOD = 0x06,
    TABLE_NESTING = 0x29,
    TABLE_DOCUMENT = 0x30,
    TABLE_METHOD_LINES = 0x31,
    TABLE_COUNT = 64,
};

// The columns that are used.
enum {
    TYPE_FLAGS,
    TYPE_NAME,
    TYPE_NAMESPACE,
    TYPE_FIRST_METHOD = 5,
    METHOD_NAME = 3,
    NESTING_INNER = 0,
    NESTING_OUTER,
    DOCUMENT_NAME = 0,
    LINES_DOCUMENT = 0,
    LINES_POINTS,
    MAX_COLUMNS = 9,
};

// Where the bytes are: in a process, or if that is NULL, at hand.
struct medium {
    struct remote *remote;
    struct reader bytes;
};

struct extent {
    uint64_t start;
    uint32_t size;
};

struct metadata {
    struct extent strings, blobs, pdb;
    uint32_t rows[TABLE_COUNT];
    struct table_place {
        uint64_t start;
        uint8_t widths[MAX_COLUMNS], row_size;
    } places[5]; // of the tables named above
};

bool metadata_open(struct metadata *metadata, const struct medium *medium, uint64_t start);
// Rows count from 1.
bool metadata_row(const struct metadata *metadata, const struct medium *medium,
                  enum metadata_table table, uint32_t row, uint32_t columns[MAX_COLUMNS]);
// Only for a medium at hand. A failed reader if there is none.
struct reader metadata_blob(const struct metadata *metadata, const struct medium *medium,
                            uint32_t index);
// The compressed numbers of blobs.
uint32_t metadata_unsigned(struct reader *reader);
int32_t metadata_signed(struct reader *reader);
