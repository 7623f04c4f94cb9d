// Looks for heap probes in the files that processes map, and has them attached. It does that on a
// thread of its own, as attaching can wait for any process that maps the file.
#pragma once

#include "recorder/settings.h"
#include "sample/heap_source.h"

struct heap_scout;

// The settings' `heap_files` are attached when this returns, and for a recording so are those of
// the targets that run now. The source's sampler has started, and outlives the scout.
struct heap_scout *heap_scout_new(struct heap_source *source,
                                  const struct recorder_settings *settings, struct error *error);
// Accepts NULL.
void heap_scout_free(struct heap_scout *scout);

// Any thread may call these, and neither waits.
void heap_scout_note(struct heap_scout *scout, const struct change *change);
size_t heap_scout_file_count(const struct heap_scout *scout);
