// The code that a signal handler returns to, where that has no CFI: in musl, in Go, and in arm64's
// vdso. The kernel has put the interrupted registers on the stack.
#pragma once

#include "unwind/arch.h"

// If such code starts at the reader's position, makes its rule and returns how many bytes that
// holds for. Otherwise returns 0.
size_t signal_return_rule(const struct arch *arch, struct reader code, struct rule_draft *draft);
