// What has come of the samples so far: a batch for each source, the samples that are still open,
// and the counts of those kept, cut and lost. It belongs to the thread that drains.
#pragma once

#include "recorder/holdings.h"
#include "recorder/listing.h"
#include "recorder/parking.h"
#include "recorder/stats.h"
#include "sample/source.h"

struct tally;

// `listing` outlives it.
struct tally *tally_new(const struct recorder_settings *settings, struct listing *listing);
void tally_free(struct tally *tally);

// Detaching can take tenths of a second on a busy host. Waits and wall time end here all the same.
void tally_stop(struct tally *tally, uint64_t time);
// From now on, samples of these kinds are only counted as lost.
void tally_shed(struct tally *tally, kind_set kinds);
// How much of the room for new stacks a kind's batch has used; at 1, samples are shed.
double tally_fullness(const struct tally *tally, enum profile_kind kind);
// Counts the sample as lost if there is no room for it.
bool tally_admits(struct tally *tally, const struct sample *sample);
// The table that a sample's runtime frames go into.
struct location_table *tally_locations(const struct tally *tally, const struct sample *sample);

// Call this as soon as a sample comes, so that it misses no note. Either of the next two takes the
// result.
struct expectation tally_expect(struct tally *tally, const struct sample *sample);
// The record of a level has no stack.
void tally_add(struct tally *tally, const struct unwound_sample *unwound,
               struct expectation expected);
// A waker that is left out still ends its wait, but shows nothing of its user side.
void tally_leave_out(struct tally *tally, const struct sample *sample, struct expectation expected,
                     bool is_lost);
void tally_note(struct tally *tally, const struct sample_note *note);
void tally_note_memory(struct tally *tally, const struct memory_note *note);
// For samples that were not unwound, and are put into their batch by others.
struct batch *tally_batch(const struct tally *tally, enum profile_kind kind);
void tally_count(struct tally *tally, enum profile_kind kind, enum stack_ending ending);

// Whether a batch holds so much memory, or so many files, that it should be taken soon.
bool tally_is_ripe(const struct tally *tally);
// The present batches of these kinds end their profiles. Adds what is held to them.
void tally_reckon(struct tally *tally, kind_set kinds, struct reckoning reckoning);
// As holdings_next_victim() and holdings_take_victim().
uint64_t tally_next_victim(const struct tally *tally);
struct batch *tally_take_victim(struct tally *tally);
// Samples that are still open go on in the next batch. If a profile ends, they count up to `until`.
struct batch *tally_take_batch(struct tally *tally, const struct source *source, uint64_t until);
// Fills in each source's counts, and the cuts.
void tally_stats(const struct tally *tally, struct recorder_stats *stats);
