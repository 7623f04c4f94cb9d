// Follows the perf map and the jitdump in which one process's JIT lists its code.
#pragma once

#include "runtime/jit/code_map.h"
#include "runtime/runtime.h"

struct jit_listings;

struct jit_listings *jit_listings_new(const struct runtime_sample *sample);
void jit_listings_free(struct jit_listings *jit);
// Whose process it is; root if that could not be learned.
uid_t jit_listings_user(const struct jit_listings *jit);

// Makes what follows hold for this sample. Returns false if the process has neither file.
bool jit_listings_catch_up(struct jit_listings *jit, const struct runtime_sample *sample);
struct runtime_function *jit_listings_find_name(const struct jit_listings *jit, uint64_t address);
// Returns the file that has the data, or NULL.
struct open_file *jit_listings_find_unwind_data(const struct jit_listings *jit, uint64_t address,
                                                struct unwind_data *data);
