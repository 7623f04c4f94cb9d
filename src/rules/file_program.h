// An ELF file's machine code, with what its relocations say of the functions that it calls.
#pragma once

#include "base/u64map.h"
#include "code/effects.h"
#include "object/elf_file.h"

// A zeroed one has read nothing. It must stay where it is while it is in use.
struct file_program {
    struct program program;
    const struct elf_file *file;
    bool has_read_imports;
    struct u64map dead_ends; // the words that lead to imported functions which never return
    struct u64map own_links; // those that lead to the file's own, with their addresses
    struct reader relative;  // relocations, in the order of their places
};

// Makes `program` the executable code around an address. False if there is none. The file must
// outlive it, and be the same at each call.
bool file_program_select(struct file_program *code, const struct elf_file *file,
                         const struct arch *arch, uint64_t address);
void file_program_free(struct file_program *code);
