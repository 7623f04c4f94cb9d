// Turns kernel addresses into named, rebased locations: the kernel, its modules and BPF programs.
// It belongs to one thread at a time, and reads nothing until the first address comes.
#pragma once

#include "profile/profile.h"
#include "symbol/level.h"

struct kernel_namer;

struct kernel_namer *kernel_namer_new(enum symbols_level level);
void kernel_namer_free(struct kernel_namer *namer);

// Adds a location for each address, and the mappings that the profile lacks. A caller's address
// already points into the call instruction.
void kernel_namer_locate(struct kernel_namer *namer, struct profile *profile,
                         const uint64_t *addresses, uint32_t *locations, size_t count);
// JITed code came or went, so what is known of BPF programs is out of date.
void kernel_namer_code_changed(struct kernel_namer *namer);
