// Samples whose time is still running: waits, and calls that have not returned. Each is added to a
// batch when it has been unwound, and gains its time as notes come and as batches end.
#pragma once

#include "base/u64map.h"
#include "recorder/batch.h"

// A zeroed one is empty.
struct open_samples {
    struct u64map by_id;
};

void open_samples_free(struct open_samples *open);
// A sample may be parked before it reaches a batch, and its notes are kept meanwhile. The result is
// for one of the next two.
struct open_sample *open_samples_expect(struct open_samples *open,
                                        const struct sample_record *record);
// `sample` is its id in the batch.
void open_samples_place(struct open_sample *expected, struct batch *batch, uint32_t sample);
void open_samples_withdraw(struct open_samples *open, struct open_sample *expected);
void open_samples_note(struct open_samples *open, struct batch *batch,
                       const struct sample_note *note);
// Moves the open samples from a batch that ends to the next. With `counts_unfinished`, their time
// up to `until` stays in the old one.
void open_samples_carry(struct open_samples *open, struct batch *from, struct batch *to,
                        uint64_t until, bool counts_unfinished);
