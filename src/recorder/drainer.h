// The drain thread. It alone calls the sampler and the collector, and it waits for nothing but
// their next event. Other threads leave it requests, and fetch the batches that it puts out.
#pragma once

#include "recorder/batch.h"
#include "recorder/settings.h"
#include "recorder/stats.h"
#include "sample/source.h"
#include "symbol/kernel_namer.h"

struct drainer;

// The batches of all sources, taken at one moment.
struct harvest {
    struct batch *batches[KIND_COUNT]; // NULL for a kind that is not recorded
    uint64_t until;                    // monotonic
    struct recorder_stats stats;       // up to then
    uint64_t killed_at;                // for the batch of KIND_OOM, which few harvests have
    bool is_cut;                       // it answers drainer_ask_for_cut()
};

// What only those who assemble the harvests know.
struct assembly_load {
    double fullness[KIND_COUNT]; // of each profile; at 1 it has no room left
    uint64_t naming_time;        // the names worker's CPU time so far
};

// Sampling has begun when this returns. `kernel_namer` outlives the drainer.
struct drainer *drainer_new(const struct recorder_settings *settings,
                            struct kernel_namer *kernel_namer, struct error *error);
void drainer_free(struct drainer *drainer);

// ---- For any thread ----

// NULL if the kind is not recorded. It lasts as long as the drainer.
const struct source *drainer_source(const struct drainer *drainer, enum profile_kind kind);
// As of a recent drain, and no older than the last harvest.
struct recorder_stats drainer_stats(struct drainer *drainer);
// Returns when no more samples are taken.
void drainer_stop(struct drainer *drainer);
// From this monotonic time on, a cut does not wait for parked samples.
void drainer_set_deadline(struct drainer *drainer, uint64_t deadline);
// Samples are thinned, or at last shed, by this from now on.
void drainer_set_load(struct drainer *drainer, const struct assembly_load *load);
// Sleeps until there is a harvest that nobody has asked for (true), or drainer_dismiss() (false).
bool drainer_await_harvest(struct drainer *drainer);
void drainer_dismiss(struct drainer *drainer);

// ---- For one thread at a time ----

// Asks for a harvest of all that has been sampled until now. An older one may come before it. It
// ends the profiles of these kinds.
void drainer_ask_for_cut(struct drainer *drainer, kind_set kinds);
// Waits for a harvest if a cut is outstanding, and else gives NULL if there is none. The next one
// is not taken before this one is released.
const struct harvest *drainer_harvest(struct drainer *drainer);
void drainer_release(struct drainer *drainer);
