// Samples of time off the CPU, from the scheduler's tracepoints and from sweeps over all threads.
#pragma once

#include "sample/source.h"

// They differ in how many stacks they capture.
enum wait_use {
    WAITS_FOR_RECORD,
    WAITS_FOR_DAEMON,
    WAITS_FOR_WALL, // also reads each thread's clocks
};

// For wall time, a higher `frequency` of the timer brings more waits too.
struct source *off_cpu_source_new(enum wait_use use, uint64_t frequency, bool finds_earlier_waits,
                                  struct error *error);
