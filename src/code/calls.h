// Finds calls without knowing where instructions start, so it finds some that are none.
#pragma once

#include "unwind/arch.h"

// Whether a call may end just before the reader's position.
bool call_ends_here(const struct arch *arch, const struct reader *code);
// Whether that can only be a direct one; then it leads this far from its end.
bool direct_call_ends_here(const struct arch *arch, const struct reader *code, int64_t *distance);
