// The processes of a recording of wall time that have goroutines or asyncio tasks. Each is polled
// by an errand, again and again. It belongs to the thread that drains, and never waits.
#pragma once

#include "process/file_finder.h"
#include "recorder/tally.h"
#include "recorder/tracker.h"
#include "worker/client/rule_source.h"

// All that these point at outlives the watches.
struct task_watch_parts {
    struct inbox *inbox;
    struct tracker *tracker;
    struct file_finder *files;
    struct rule_source *rules;
    struct tally *tally;
};

struct task_watches;

struct task_watches *task_watches_new(const struct recorder_settings *settings,
                                      const struct task_watch_parts *parts);
// The letters of its errands must have been opened.
void task_watches_free(struct task_watches *watches);

// For each sample of wall time, whose process has its labels. Only a later poll can tell which task
// it is of, so this returns 0, or a ticket after which to call it again.
uint64_t task_watches_meet(struct task_watches *watches, const struct unwound_sample *unwound);
// Gives the sample the name of its task, and the frames of those that await that. Its thread has
// not run from the sample's time until `still_until`.
void task_watches_identify(const struct task_watches *watches, const struct unwound_sample *unwound,
                           uint64_t still_until, struct stack_edits *edits);

// For a sample that shows that its process is not among those asked for, or no longer.
void task_watches_leave_out(struct process *process, uint64_t time);

void task_watches_note(struct task_watches *watches, const struct change *change);
void task_watches_announce(struct task_watches *watches, uint64_t ticket);
// Says that all notes from before this time have come.
void task_watches_settle(struct task_watches *watches, uint64_t time);
// Goes on with all that is due. Returns when to call it again, or UINT64_MAX.
uint64_t task_watches_attend(struct task_watches *watches);

// Polls no more, and all waits end at this time.
void task_watches_stop(struct task_watches *watches, uint64_t time);
// Adds those waits to the last batch of the profile.
void task_watches_reckon(struct task_watches *watches);
struct task_counts task_watches_counts(const struct task_watches *watches);
