// Options structs that carry their own size.
#pragma once

#include "base/macros.h"

// Copies what both sides know into `ours` and zeroes the rest. `known_size` is where the reserved
// bytes start. Returns -EOPNOTSUPP if the caller set anything past that.
int opts_copy(void *ours, size_t our_size, size_t known_size, const void *theirs);

#define OPTS_COPY(ours, theirs)                                                                    \
    opts_copy(ours, sizeof(*(ours)), offsetof(__typeof__(*(ours)), reserved), theirs)
