// The machine code of one file, and what the file says about it apart from DWARF's functions.
#pragma once

#include <elfutils/libdw.h>

#include "base/u64map.h"
#include "object/elf_file.h"
#include "probe/decoder.h"
#include "site/sites.h"

struct address_range {
    uint64_t start, end;
};
typedef VEC(struct address_range) range_list;
typedef VEC(uint64_t) address_list;

struct code_symbol {
    uint64_t address, size;
    const char *name;
    bool is_resolver; // it picks an implementation when the program is loaded
};

struct code {
    const struct elf_file *file;
    const struct arch *arch;
    VEC(struct code_symbol) symbols; // functions, by address
    Dwarf_CFI *eh_frame, *debug_frame;
    bool is_go;
    uint64_t kernel_text;       // 0 unless this is a kernel
    struct u64map patched;      // instructions that the kernel rewrites or expects to fault
    struct u64map static_jumps; // address of a kernel's jump label → its target
};

// `debug_file` and `dwarf` may be NULL. All three must outlive the code.
struct code *code_new(const struct elf_file *file, const struct elf_file *debug_file, Dwarf *dwarf,
                      struct error *error);
void code_free(struct code *code);
DEFINE_CLEANUP(struct code *, code_free)

bool code_contains(const struct code *code, uint64_t address);
// Decodes one instruction that ends by `limit`, as it behaves when it runs.
bool code_decode(const struct code *code, uint64_t address, uint64_t limit,
                 struct instruction *out);
// A function that starts at the address, or NULL.
const struct code_symbol *code_symbol_at(const struct code *code, uint64_t address);
// A function's own range, then those of its cold parts.
void code_symbol_ranges(const struct code *code, const struct code_symbol *symbol, range_list *out);
// How to find the canonical frame address at an instruction.
struct frame_rule code_frame_rule(const struct code *code, uint64_t address);
// The same at a function's first instruction, its returns and its tail calls.
struct frame_rule code_boundary_frame_rule(const struct code *code);
// Whether the CFI says that a function has something on the stack here.
bool code_has_frame(const struct code *code, uint64_t address);
