// Names batches and adds them up into a profile. An assembler belongs to one thread at a time.
#pragma once

#include "recorder/batch.h"
#include "recorder/settings.h"
#include "sample/source.h"
#include "symbol/kernel_namer.h"
#include "worker/client/namer.h"

struct assembler;

// The source and the namers outlive the assembler. `namer` is NULL for a profile without names.
struct assembler *assembler_new(enum profile_kind kind, const struct source *source,
                                const struct recorder_settings *settings, struct namer *namer,
                                struct kernel_namer *kernel_namer);
void assembler_free(struct assembler *assembler);

// Drops the profile under way, and starts one at this monotonic time.
void assembler_restart(struct assembler *assembler, uint64_t time);
// `until` is the monotonic time at which the batch was taken.
void assembler_add(struct assembler *assembler, const struct batch *batch, uint64_t until);
size_t assembler_memory(const struct assembler *assembler);
// Hands over the profile, and starts the next one where it ends.
struct profile *assembler_take(struct assembler *assembler);
