// Samples of CPU time, from a cpu-clock event on each CPU.
#pragma once

#include "sample/source.h"

struct source *cpu_source_new(uint64_t frequency, bool continuous, struct error *error);
