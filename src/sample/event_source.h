// Samples of any one event that perf has a name for.
#pragma once

#include "sample/source.h"

// `frequency` is for clocks and hardware counters.
struct source *event_source_new(const char *name, uint64_t frequency, struct error *error);
