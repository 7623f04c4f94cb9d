// Finds a function's entry in call frame information, .eh_frame or .debug_frame. libdw does that
// too, but it runs a function's instructions anew for each row, and cannot list rows.
#pragma once

#include "object/elf_file.h"
#include "rules/cfi_rows.h"

struct cfi;

// NULL if there is no such section. The file, or the bytes, must outlive the result.
struct cfi *cfi_open_eh_frame(const struct elf_file *file, const struct arch *arch);
struct cfi *cfi_open_bare_eh_frame(struct reader section, uint64_t address,
                                   const struct arch *arch);
struct cfi *cfi_open_debug_frame(struct reader section, const struct arch *arch);
void cfi_free(struct cfi *cfi);

// The function holds until the next call. False if none covers the address; its start and end are
// then those of the gap.
bool cfi_find_function(struct cfi *cfi, uint64_t address, struct cfi_function *function);
