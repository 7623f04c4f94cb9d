// Finds the object behind a mapping, and keeps its file open while it is sampled. Whatever can
// hang is an errand. A finder belongs to one thread.
#pragma once

#include "process/process.h"

struct file_finder;

struct file_finder *file_finder_new(const struct process_table *processes,
                                    struct errand_runner *errands);
// The errands' letters must have been opened.
void file_finder_free(struct file_finder *finder);

// Whether `mapping->object` is as good as it can be made at `now`: open, or else closed or NULL
// because the file would not open lately.
bool file_finder_is_settled(struct file_finder *finder, struct mapping *mapping, uint64_t now);
// For a mapping of `space` that is not settled. Returns a ticket, after which to look again.
uint64_t file_finder_request(struct file_finder *finder, struct process *process,
                             struct address_space *space, struct mapping *mapping, uint64_t now);
struct object_cache *file_finder_objects(const struct file_finder *finder);
// How many files did not open in time.
uint64_t file_finder_timeouts(const struct file_finder *finder);
