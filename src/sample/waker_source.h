// Samples of whoever ends a wait. It is a later partner of an off-CPU source.
#pragma once

#include "sample/source.h"

// `rate` is that of the waits.
struct source *waker_source_new(uint64_t rate, struct error *error);
