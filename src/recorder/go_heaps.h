// The Go processes among the targets, whose runtimes sample their own heaps. Each is read when a
// survey meets it, and in a recording again and again, as nothing can be read once it has ended. It
// belongs to the thread that drains, and never waits.
#pragma once

#include "process/file_finder.h"
#include "recorder/tally.h"
#include "recorder/tracker.h"
#include "worker/client/rule_source.h"

// All that these point at outlives the heaps.
struct go_heap_parts {
    struct tracker *tracker;
    struct file_finder *files;
    struct rule_source *rules;
    struct tally *tally;
};

struct go_heaps;

struct go_heaps *go_heaps_new(const struct recorder_settings *settings,
                              const struct go_heap_parts *parts);
// The letters of its errands must have been opened.
void go_heaps_free(struct go_heaps *heaps);

// For a process that is wanted, has its labels, and may be Go's.
void go_heaps_meet(struct go_heaps *heaps, struct process *process,
                   const struct sample_record *record);
void go_heaps_note(struct go_heaps *heaps, const struct change *change);
void go_heaps_announce(struct go_heaps *heaps, uint64_t ticket);
// Goes on with all that is due. Returns when to call it again, or UINT64_MAX.
uint64_t go_heaps_attend(struct go_heaps *heaps);
// Whether a reading is under way that a profile which ends at this time should have.
bool go_heaps_are_behind(const struct go_heaps *heaps, uint64_t time);

// Adds the latest readings to the last batch of a profile.
void go_heaps_reckon(struct go_heaps *heaps, struct reckoning reckoning);
// Of the processes whose last reading had samples, or could have had.
size_t go_heaps_count(const struct go_heaps *heaps);
