// Samples of CPU time, from a cpu-clock event on each CPU.
#pragma once

#include "sample/source.h"

struct source *cpu_source_new(uint64_t frequency, bool continuous, struct error *error);
// The part of wall time in which threads run, as a partner of an off-CPU source.
struct source *running_source_new(uint64_t frequency, struct error *error);
