// Chooses the stretch of a file's code that is analysed when one of its offsets needs a rule.
#pragma once

#include "rules/derived.h"
#include "rules/file_program.h"

struct described_file {
    const struct elf_file *elf;
    const struct arch *arch; // may be NULL
    // Whether a table has the address. If so, sets the range of its function, as far as it is
    // known.
    bool (*is_described)(void *context, uint64_t address, uint64_t *start, uint64_t *end);
    void *context;
};

// Selects the range's program in `code`.
struct derived_range derived_choose(const struct described_file *file, struct file_program *code,
                                    uint64_t offset);
