// The arguments of a USDT probe, which its note gives as the assembler wrote them.
#pragma once

#include "allocation_types.h"
#include "base/macros.h"

// Parses the first `count` of a list such as "8@%rdi -4@16(%rsp)" or "8@x0 8@[sp, 16]". `machine`
// is EM_X86_64 or EM_AARCH64. False if one is missing, or of a kind that cannot be read.
bool operands_parse(const char *text, uint16_t machine, struct operand *operands, size_t count);
