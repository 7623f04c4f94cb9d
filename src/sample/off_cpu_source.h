// Samples of time off the CPU, from the scheduler's tracepoints and from sweeps over all threads.
#pragma once

#include "sample/source.h"

// A daemon's source captures fewer stacks.
struct source *off_cpu_source_new(bool continuous, bool finds_earlier_waits, struct error *error);
