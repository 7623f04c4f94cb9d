// Turns a row of call frame information, as libdw evaluates it, into a rule.
#pragma once

#include <elfutils/libdw.h>

#include "object/elf_file.h"
#include "unwind/arch.h"

// The file's .eh_frame, to end with dwarf_cfi_end(); NULL if it has none.
Dwarf_CFI *cfi_open(const struct elf_file *file);
// False if no FDE covers the address. The draft's range is in addresses too.
bool cfi_find_rule(Dwarf_CFI *cfi, const struct arch *arch, uint64_t address,
                   struct rule_draft *draft);
