// The source lines of an assembly's methods, from a portable PDB.
#pragma once

#include "base/vec.h"
#include "runtime/dotnet/assembly.h"

// From this offset in a method's code on. The line is 0 where there is none.
struct line_start {
    uint32_t offset, line;
};
typedef VEC(struct line_start) line_list;

struct pdb;

// Keeps only the lines and the files' names. NULL if it is another PDB than `id`, or damaged.
struct pdb *pdb_parse(struct reader bytes, const uint8_t id[PDB_ID_SIZE]);
// Accepts NULL.
void pdb_free(struct pdb *pdb);
size_t pdb_memory(const struct pdb *pdb);
// Adds a method's lines by their offsets in its IL, and returns its file, which lasts as long as
// the PDB; or NULL.
const char *pdb_find_lines(const struct pdb *pdb, uint32_t method, line_list *lines);

static inline uint32_t line_at(const line_list *lines, uint32_t offset)
{
    size_t before = COUNT_LEADING(i, lines->count, lines->items[i].offset <= offset);
    return before ? lines->items[before - 1].line : 0;
}
