// The calls without which profd still samples, but loses stacks, names or labels. Where one is
// made, a refusal looks like a process or a file that has gone, so each is tried once, harmlessly.
// A call whose failure stops profd, or is logged where it happens, has no row here.
#pragma once

#include "base/error.h"

// Called for each need, with words about what was found.
typedef void need_fn(const char *name, bool is_met, const char *finding);

// It forks, and makes the process undumpable, as recording does.
void needs_try_all(need_fn *report);
