// An ELF file's machine code, with what its relocations say of the functions that it calls.
#pragma once

#include "base/u64map.h"
#include "code/effects.h"
#include "object/relocations.h"

// A zeroed one has read nothing. It must stay where it is while it is in use.
struct file_program {
    struct program program;
    const struct elf_file *file;
    bool has_found_relocations, has_index;
    struct elf_relocations of_plt, of_data;
    size_t relative_count; // the first of `of_data`, which name no symbol
    uint64_t got_start, got_size;
    struct u64map symbols_by_place;
};

// Makes `program` the executable code around an address. False if there is none. The file must
// outlive it, and be the same at each call.
bool file_program_select(struct file_program *code, const struct elf_file *file,
                         const struct arch *arch, uint64_t address);
void file_program_free(struct file_program *code);
