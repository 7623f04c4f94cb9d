// Drains a stream: normalizes, unwinds and counts its samples into a batch for each source. Once
// it has drained, a collector belongs to that thread.
#pragma once

#include "recorder/batch.h"
#include "recorder/holdings.h"
#include "recorder/settings.h"
#include "recorder/stats.h"
#include "sample/source.h"
#include "sample/stream.h"
#include "symbol/kernel_namer.h"

struct collector;
struct heap_scout;

// `kernel_namer` is told of JITed kernel code. It outlives the collector.
struct collector *collector_new(const struct recorder_settings *settings,
                                struct kernel_namer *kernel_namer, struct error *error);
void collector_free(struct collector *collector);
// The scout is told of each change from now on.
void collector_set_scout(struct collector *collector, struct heap_scout *scout);

// Never waits. The stream is always the same, and outlives the collector. Samples of `shed_kinds`
// are only counted as lost. Returns when to drain again at the latest, or UINT64_MAX.
uint64_t collector_drain(struct collector *collector, const struct sample_stream *stream,
                         kind_set shed_kinds);
// As a drain, but it only lets parked samples go on, and takes nothing from the stream.
uint64_t collector_resume(struct collector *collector);
// Says that sampling has stopped at this time.
void collector_stop(struct collector *collector, uint64_t time);
// Readable while a drain would let parked samples go on.
int collector_fd(const struct collector *collector);
// Whether a sample that was taken before this monotonic time is not in its batch yet.
bool collector_has_parked_before(const struct collector *collector, uint64_t time);
// Counts each parked sample now, as far as it can be walked with what is at hand.
void collector_give_up_parked(struct collector *collector);
// Whether a batch holds so much memory, or so many files, that it should be taken soon.
bool collector_batch_is_ripe(const struct collector *collector);
// Says that the batches which are taken next end the profiles of these kinds.
void collector_end_profiles(struct collector *collector, kind_set kinds,
                            struct reckoning reckoning);
// As holdings_next_victim() and holdings_take_victim().
uint64_t collector_next_victim(const struct collector *collector);
struct batch *collector_take_victim(struct collector *collector);
// As tally_fullness().
double collector_fullness(const struct collector *collector, enum profile_kind kind);
// Samples that are still open count up to `until`, and go on in the next batch.
struct batch *collector_take_batch(struct collector *collector, const struct source *source,
                                   uint64_t until);
// Fills in the collector's part.
void collector_stats(const struct collector *collector, struct recorder_stats *stats);
