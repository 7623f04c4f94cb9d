// What was read of a .NET process's code, and for which samples that holds.
//
// Most code is never freed, so it may be read at any time after a sample, unless its memory was
// mapped since. Other code counts only if it was read before the sample, and is known to have
// stayed.
#pragma once

#include "base/pacing.h"
#include "runtime/dotnet/clr.h"
#include "runtime/runtime.h"

struct code_entry {
    uint64_t end;
    struct managed_code *code;
};

// Zeroed but for `blank`, it is empty.
struct code_cache {
    struct clr blank;               // what is known before the process is read
    struct clr *clr;                // NULL at first, and after an errand that was given up
    VEC(struct code_entry) entries; // in order, and without overlaps
    VEC(struct managed_code *) retired;
    size_t memory;
    struct debt reading;
    struct u64map misses; // when an address was last asked for in vain
};

// A program that was published as a single file has its assemblies at the end of its executable.
static inline bool may_hold_managed_code(const struct runtime_sample *sample,
                                         const struct mapping *mapping)
{
    return mapping &&
           (mapping_is_generated(mapping) || mapping->backing == sample->target->process->exe);
}

void code_cache_free(struct code_cache *cache);
// As a runtime's `memory` and `forget`.
size_t code_cache_memory(const struct code_cache *cache);
void code_cache_forget(struct code_cache *cache);
// The code that a frame was in, or NULL. It holds until code_cache_end_sample(). `state` helps to
// guess the callers, which are read along with it.
struct managed_code *code_cache_find(struct code_cache *cache, const struct runtime_sample *sample,
                                     const struct unwind_frame *frame,
                                     const struct frame_state *state);
void code_cache_end_sample(struct code_cache *cache);
