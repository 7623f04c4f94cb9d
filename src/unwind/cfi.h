// Turns a row of call frame information, as libdw evaluates it, into a rule.
#pragma once

#include <elfutils/libdw.h>

#include "unwind/arch.h"

// False if no FDE covers the address. The draft's range is in addresses too.
bool cfi_find_rule(Dwarf_CFI *cfi, const struct arch *arch, uint64_t address,
                   struct rule_draft *draft);
