// Finds the object behind a mapping, and keeps its file open while it is sampled. Whatever can
// hang has a deadline. A finder belongs to one thread.
#pragma once

#include "process/process.h"

struct file_finder;

struct file_finder *file_finder_new(const struct process_table *processes,
                                    struct errand_runner *errands);
void file_finder_free(struct file_finder *finder);

// The mapping's object, or NULL. Its file is closed only if it cannot be opened any more.
struct object *file_finder_open(struct file_finder *finder, const struct process *process,
                                struct mapping *mapping, uint64_t now);
struct object_cache *file_finder_objects(const struct file_finder *finder);
// How many files did not open in time.
uint64_t file_finder_timeouts(const struct file_finder *finder);
