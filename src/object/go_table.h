// The table that the Go runtime keeps of its own functions (.gopclntab), from Go 1.18 on. It
// survives stripping. Addresses are the file's virtual ones.
#pragma once

#include "object/elf_file.h"

struct go_table;

enum go_function_flag {
    GO_TOP_FRAME = 1, // the root of a stack
    GO_WRITES_SP = 2, // switches stacks, so its frame size may not hold
    GO_ASSEMBLY = 4,
};

struct go_function {
    uint64_t start, end;
    const char *name;
    uint32_t start_line; // 0 before Go 1.20
    uint8_t flags;
    uint32_t record; // where the rest is
};

struct go_frame {
    const char *name, *file;
    uint32_t line, start_line;
};

// NULL if the file holds no Go code. The file must outlive the table.
struct go_table *go_table_open(const struct elf_file *file);
void go_table_free(struct go_table *table);
DEFINE_CLEANUP(struct go_table *, go_table_free)

// False if no Go function holds the address; `start` and `end` then bound the gap around it.
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);
// How far the stack pointer lies below its value at the function's entry, or -1. It is the same
// from `*start` up to `*end`.
int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address, uint64_t *start, uint64_t *end);
// The calls at an address, the innermost inlined one first and the function itself last. Returns
// their number, from 1 to `capacity`.
size_t go_table_frames(const struct go_table *table, const struct go_function *function,
                       uint64_t address, struct go_frame *frames, size_t capacity);

// Whether the calls that were inlined are known.
bool go_table_has_inlined_calls(const struct go_table *table);
// Finds the function runtime.NAME.
bool go_table_find_in_runtime(const struct go_table *table, const char *name,
                              struct go_function *function);

// Code of a function that has one innermost call.
struct go_stretch_of_code {
    uint64_t start, end;
    const char *name;   // of that call
    uint64_t call_site; // if it was inlined, the instruction that stands for it; else 0
};
typedef void go_stretch_visitor(void *context, const struct go_stretch_of_code *stretch);
void go_table_visit_stretches(const struct go_table *table, const struct go_function *function,
                              go_stretch_visitor *visit, void *context);

// The N of the Go 1.N that built a file; 1 if that is before Go 1.18 or unclear; 0 unless Go did.
uint32_t go_version_of(const struct elf_file *file);
