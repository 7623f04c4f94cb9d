// One record of a perf ring, read as a change.
#pragma once

#include <linux/perf_event.h>

#include "base/reader.h"
#include "sample/event.h"

// `body` lies between the header and the trailer, and the change's path points into it. False for
// a record of no interest.
bool sideband_record_parse(const struct perf_event_header *header, struct reader body,
                           struct change *change);
