// One record of a perf ring, read as a change.
#pragma once

#include <linux/perf_event.h>

#include "base/reader.h"
#include "sample/event.h"

// What sample_id_all appends: PID, TID and time.
#define SIDEBAND_TRAILER_SIZE 16

// `body` is all that follows the header, and the change's path points into it. False for a record
// of no interest, though the change still has its time.
bool sideband_record_parse(const struct perf_event_header *header, struct reader body,
                           struct change *change);
