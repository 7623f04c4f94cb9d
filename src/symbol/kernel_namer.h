// Turns kernel addresses into named, rebased locations: the kernel, its modules and BPF programs.
// It does not read kallsyms until the first address comes.
#pragma once

#include "profile/profile.h"
#include "symbol/level.h"

struct kernel_namer;

struct kernel_namer *kernel_namer_new(enum symbols_level level);
void kernel_namer_free(struct kernel_namer *namer);

// Gives a location for each address, and adds the mappings that the profile lacks. A caller's
// address already points into the call instruction. Set the profile's time and duration first:
// they tell which BPF programs its samples can be in. For one thread at a time.
void kernel_namer_locate(struct kernel_namer *namer, struct profile *profile,
                         const uint64_t *addresses, uint32_t *locations, size_t count);

// A PERF_RECORD_KSYMBOL.
struct kernel_code_change {
    uint64_t time; // monotonic
    uint64_t start, size;
    const char *symbol;
    bool is_removed;
};

// Any thread may call these two. The first keeps the names of programs that are unloaded before
// their samples are named; the second is for when such records were lost.
void kernel_namer_note_code(struct kernel_namer *namer, const struct kernel_code_change *change);
void kernel_namer_code_changed(struct kernel_namer *namer);
