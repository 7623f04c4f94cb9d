// Unwinds the user side of samples, with the help of their runtimes. What is missing is asked for,
// and never waited for. It belongs to the thread that drains.
//
// A walk that lacks something stops, and is begun anew when its ticket comes. A runtime that reads
// its process's memory cannot be begun anew, so its walks run on fibers and are suspended instead.
#pragma once

#include "process/file_finder.h"
#include "recorder/location_table.h"
#include "recorder/tracker.h"
#include "runtime/runtimes.h"
#include "worker/client/rule_source.h"

struct walk_request {
    const struct sample *sample;
    struct process *process;
    struct address_space *space; // of the sample's moment
    struct location_table *locations;
    bool is_hurried; // so it asks for nothing, and makes do with what is at hand
    bool is_parked;  // so the sample stays where it is, and the walk may be suspended
};

enum walk_state {
    WALK_DONE,
    WALK_STOPPED,   // begin anew with a parked sample: after the ticket, or at once if that is 0
    WALK_SUSPENDED, // resume after the ticket
};

struct walk {
    enum walk_state state;
    uint64_t ticket;
    bool stack_is_whole; // the native user frames, though others may be missing
    struct stack_edits edits;
    struct user_stack stack;
};

// All that these point at outlives the walker.
struct walker_parts {
    struct inbox *inbox;
    struct tracker *tracker;
    struct file_finder *files;
    struct rule_source *rules;
    struct heap_plans *plans;
    struct cache_budget *runtime_caches;
};

struct walker;

struct walker *walker_new(const struct walker_parts *parts);
// After the processes, whose runtimes use it.
void walker_free(struct walker *walker);

// Unless the walk is suspended, release it before the next one begins.
struct walk *walker_begin(struct walker *walker, const struct walk_request *request);
// In a hurry this need not wait for the ticket, and the walk will be done.
void walker_resume(struct walker *walker, struct walk *walk, bool is_hurried);
void walker_release(struct walker *walker, struct walk *walk);
