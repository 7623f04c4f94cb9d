// Samples whose time is still running: waits, and calls that have not returned. Each is added to a
// batch when it has been unwound, and gains its time when notes come and when a profile ends.
#pragma once

#include <sys/queue.h>

#include "base/u64map.h"
#include "recorder/batch.h"
#include "sample/event.h"

// A zeroed one is empty.
struct open_samples {
    struct u64map by_id;
    LIST_HEAD(, open_sample) ended; // but still expected, or their wakers are
    uint64_t carried_at;
    uint64_t counted_until; // a wait that a sweep finds later counts from here at the earliest
};

// What is expected must have been placed or withdrawn.
void open_samples_free(struct open_samples *open);
// A sample may be parked before it reaches a batch, and its notes are kept meanwhile. The result is
// for one of the next two. For the sample of a waker it is the wait that it ends, or NULL.
struct open_sample *open_samples_expect(struct open_samples *open, const struct sample *sample);
// For one that is expected: a time until which it was open, or UINT64_MAX if no note has ended it.
uint64_t open_sample_end(const struct open_sample *expected);
// `id` is that of the sample in the batch.
void open_samples_place(struct open_sample *expected, const struct sample *sample,
                        struct batch *batch, uint32_t id);
void open_samples_withdraw(struct open_samples *open, struct open_sample *expected);
void open_samples_note(struct open_samples *open, struct batch *batch,
                       const struct sample_note *note);

struct batch_end {
    uint64_t time;
    bool ends_profile;
    bool counts_unfinished; // then their time so far stays in that profile
};

// Moves the open samples from a batch that ends to the next.
void open_samples_carry(struct open_samples *open, struct batch *from, struct batch *to,
                        struct batch_end end);
