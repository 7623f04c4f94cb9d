// Turns the stacks of a reading of Go's heap samples into frames like those that profd unwinds. It
// belongs to the thread that drains.
#pragma once

#include "recorder/tally.h"
#include "runtime/go/buckets.h"
#include "worker/client/rule_source.h"

// What the file says of each frame of a reading: an enum go_code, or 0 so far. Zeroed, it is empty.
struct go_frame_notes {
    VEC(uint8_t) flags;
    size_t known_count;
};

// Notes what is cached, and asks for more. Returns a ticket after which to call it again, or 0.
uint64_t go_stacks_study(const struct go_reading *reading, struct go_frame_notes *notes,
                         struct rule_source *rules, const struct rule_place *place);
// Leaves one frame for each real call, without the allocator's own.
void go_stacks_tidy(struct go_reading *reading, const struct go_frame_notes *notes);
// Adds a tidy reading to the batch of heap samples.
void go_stacks_add(const struct go_reading *reading, struct mapping *code,
                   const struct batch_thread *process, bool with_held, struct tally *tally);
