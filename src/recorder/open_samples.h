// Samples whose time is still running: waits, and calls that have not returned. Each is added to a
// batch when it is captured, and gains its time as notes come and as batches end.
#pragma once

#include "base/u64map.h"
#include "recorder/batch.h"

// A zeroed one is empty.
struct open_samples {
    struct u64map by_id;
};

void open_samples_free(struct open_samples *open);
// `sample` is its id in the batch.
void open_samples_add(struct open_samples *open, const struct sample_record *record,
                      uint32_t sample);
void open_samples_note(struct open_samples *open, struct batch *batch,
                       const struct sample_note *note);
// Moves the open samples from a batch that ends to the next. With `counts_unfinished`, their time
// up to `until` stays in the old one.
void open_samples_carry(struct open_samples *open, struct batch *from, struct batch *to,
                        uint64_t until, bool counts_unfinished);
