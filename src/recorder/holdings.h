// The sampled memory that processes still hold, for a kind of profile that has levels. A sample is
// added to a batch when it has been unwound, and is carried from batch to batch for as long as any
// of its memory is held. It belongs to the thread that drains.
#pragma once

#include "recorder/batch.h"
#include "recorder/settings.h"

struct holdings;
struct holder;

// When a profile ends. The times are monotonic.
struct reckoning {
    uint64_t surveyed_at; // when the last survey began
    uint64_t stopped_at;  // when sampling ended, or 0
};

struct holdings *holdings_new(enum profile_kind kind, const struct recorder_settings *settings);
// Accepts NULL.
void holdings_free(struct holdings *holdings);

// A sample may be parked before it reaches a batch, and notes act on it meanwhile. The result is
// for one of the next two, and may be NULL.
struct holder *holdings_expect(struct holdings *holdings, const struct sample_record *record);
// `sample` is its id in the batch, and is ignored for the record of a level.
void holdings_place(struct holdings *holdings, struct holder *expected,
                    const struct sample_record *record, struct process_labels *labels,
                    uint32_t sample);
void holdings_withdraw(struct holdings *holdings, struct holder *expected,
                       const struct sample_record *record);
void holdings_note(struct holdings *holdings, const struct memory_note *note);

// Adds what is held now to the last batch of a profile.
void holdings_reckon(struct holdings *holdings, struct batch *batch, struct reckoning reckoning);
// Whether a process that held so much is still shown if the recording's last target ends at `time`.
bool holdings_ended_just_before(uint64_t ended_at, uint64_t bytes, uint64_t time);
// Moves the samples that are held from a batch that ends to the next.
void holdings_carry(struct holdings *holdings, const struct batch *from, struct batch *to);

// When the OOM killer ended the first process whose last words have not been taken, or 0.
uint64_t holdings_next_victim(const struct holdings *holdings);
// Forgets that process, and returns a batch of what it held, with the bytes as the first value.
struct batch *holdings_take_victim(struct holdings *holdings, const struct batch *present);
