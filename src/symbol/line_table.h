// One unit's DWARF line table, versions 2 to 5.
//
// libdw's own takes five times the memory, and merges all sequences into one list, in which the
// lines of functions that the linker discarded lie on top of real code.
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "symbol/ranges.h"

struct line_sections {
    struct reader lines, line_strings, strings;
    uint64_t first_code; // a sequence that starts below this was discarded
};

struct source_position {
    uint32_t file, line, column;
};

struct line_row {
    uint32_t offset; // from the start of its sequence
    uint32_t line;
    uint32_t file : 20, column : 12;
};

struct line_file {
    const char *name;
    uint64_t directory;
};

// A zeroed table is empty.
struct line_table {
    VEC(const char *) directories;
    VEC(struct line_file) files;
    VEC(struct line_row) rows;
    VEC(uint32_t) sequence_starts; // in `rows`, and then the end of the last
    struct ranges sequences;
};

// Keeps what comes before any damage. The table points into the sections and at `directory`.
void line_table_read(struct line_table *table, const struct line_sections *sections,
                     uint64_t offset, const char *directory);
void line_table_free(struct line_table *table);

bool line_table_find(const struct line_table *table, uint64_t address,
                     struct source_position *position);
// A string to free, or NULL.
char *line_table_path(const struct line_table *table, uint64_t file);
