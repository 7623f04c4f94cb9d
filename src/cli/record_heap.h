// What `record --heap` needs of its targets, and what it says where that is missing.
#pragma once

#include "cli/targets.h"
#include "recorder/recorder.h"

// Chooses what the command preloads, and adds the files whose probes it will fire. `launch` points
// into them.
int record_heap_prepare(struct launch *launch, string_list *files, struct error *error);
// Once the recorder has started: refuses processes that can give no samples.
int record_heap_check(struct recorder *recorder, const struct targets *targets,
                      struct error *error);
