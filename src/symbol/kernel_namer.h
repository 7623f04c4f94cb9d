// Turns kernel addresses into named, rebased locations: the kernel, its modules and BPF programs.
// It does not read kallsyms until the first address comes.
#pragma once

#include "profile/profile.h"
#include "symbol/level.h"
#include "symbol/name_memo.h"

struct kernel_namer;

// The first namer that finds kallsyms closed to it says so, unless the caller has and calls this.
void kernel_namer_skip_warning(void);

struct kernel_namer *kernel_namer_new(enum symbols_level level);
void kernel_namer_free(struct kernel_namer *namer);

// Gives a location for each address from kernel_namer_pin(), and adds the mappings that the
// profile lacks. BPF programs that were gone before the profile's time are forgotten. For one
// thread at a time.
void kernel_namer_locate(struct kernel_namer *namer, struct profile *profile,
                         const uint64_t *addresses, struct name_memo *memos, uint32_t *locations,
                         size_t count);

// A PERF_RECORD_KSYMBOL.
struct kernel_code_change {
    uint64_t time; // monotonic
    uint64_t start, size;
    const char *symbol;
    bool is_removed;
};

// These belong to the thread that reads samples and records, and are called in their time order.
void kernel_namer_note_code(struct kernel_namer *namer, const struct kernel_code_change *change);
// Ties an address to the BPF program or module that was there at the sample's time, so that it
// keeps that name whatever is loaded later. A caller's address already points into the call
// instruction.
uint64_t kernel_namer_pin(struct kernel_namer *namer, uint64_t address, uint64_t time);
// True once after a module's first sample: locate it soon, while its symbols can still be read.
bool kernel_namer_take_urgency(struct kernel_namer *namer);
// Records were lost.
void kernel_namer_code_changed(struct kernel_namer *namer);
