// On arm64, the CFI of glibc's lazy binder leaves out the two words that the PLT has pushed. Its
// caller would then appear twice.
#pragma once

#include "object/elf_file.h"
#include "rules/cfi_rows.h"

bool lazy_binder_is_misdescribed(const struct elf_file *file, const struct cfi_function *function);
// For each row of such a function.
void lazy_binder_mend(struct rule_draft *draft);
