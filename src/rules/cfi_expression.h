#pragma once

#include "base/reader.h"
#include "unwind/rule.h"

// Decodes a DWARF expression into the draft's operations. False if they do not fit, or if one is
// not among those that expression_evaluate() knows.
bool cfi_expression_add(struct reader code, bool starts_with_cfa, struct rule_draft *draft);
