// Readies a file's compressed DWARF sections for libdw. Left to itself, it would inflate those
// about variables and macros too, take three times as long for the rest, and not know zstd.
#pragma once

#include "object/debug_file.h"

// A zeroed one is empty.
struct debug_sections {
    VEC(void *) inflated;
    uint64_t size;
    void *copied_info;
};

// Hides all sections but those whose names end as in `needed`, a list that ends with NULL. This
// changes the file's section headers, so it can be done only once. The sections must outlive all
// use of the file's DWARF. On failure, `problem` says why.
bool debug_sections_prepare(struct debug_sections *sections, struct elf_file *file,
                            const char *const *needed, enum debug_notice *problem);
void debug_sections_free(struct debug_sections *sections);

// Overwrites a part of ".debug_info" in memory, before libdw has read any of it.
void debug_sections_patch_info(struct debug_sections *sections, const struct elf_file *file,
                               uint64_t offset, uint32_t value);

// The contents of ".debug_SUFFIX" once it is prepared; empty if there is none.
struct reader debug_section_bytes(const struct elf_file *file, const char *suffix);
// The same for each section of that name in turn. `*section` is NULL at first.
bool debug_section_next(const struct elf_file *file, const char *suffix, Elf_Scn **section,
                        struct reader *bytes);
// Makes libdw find these bytes in the section, which may be NULL. They must outlive its use.
bool debug_section_point_at(Elf_Scn *section, struct reader bytes);
