// Unwind rules and runtimes' symbols for objects: from a cache, and on a miss from the unwind
// workers. It belongs to the thread of its inbox, and never waits.
#pragma once

#include <sys/types.h>

#include "base/inbox.h"
#include "object/object.h"
#include "unwind/rule_cache.h"
#include "worker/client/fair_queue.h"

struct rule_source;

// All is copied, but the inbox, which must outlive the source.
struct rule_source_options {
    struct inbox *inbox;
    const string_list *debug_dirs; // may be NULL
    const char *symbol_groups;     // as for symbol_match_find(); may be NULL
    size_t scale;                  // as for rule_cache_new()
    double cpu_ceiling;            // profd's, in CPUs; an account gets a part of it
    uint64_t cpu_credit;           // what it may spend beyond that part; 0 for the default
};

// The code that something is wanted for.
struct rule_place {
    struct object *object;
    const char *path; // with `pid`, of a process that maps the file, it leads to the debug file
    pid_t pid;
    uint64_t account; // who asks; the workers' time is shared out between accounts
    uint64_t code_start, code_size, code_offset; // of the mapping
    // A stack, perhaps empty, whose return addresses are asked about in the same breath.
    const uint64_t *words;
    size_t word_count;
    uint64_t address_mask;
};

// Starts a worker, so that a host where it cannot run is reported before recording.
struct rule_source *rule_source_new(const struct rule_source_options *options, struct error *error);
// The letters of open tickets are still posted, but then touch nothing.
void rule_source_free(struct rule_source *source);

// For an object that is gone.
void rule_source_forget(struct rule_source *source, uint64_t object_id);
// The rule holds until the next letter is opened, or an object forgotten.
void rule_source_warm(const struct rule_source *source);
struct cached_rule rule_source_cached(struct rule_source *source, const struct object *object,
                                      uint64_t offset);

// Each of these returns a ticket, which several requests may share. When its letter has been
// opened, the answer is there or the same request returns 0. That means that none will come: the
// file is closed, changed or set aside, or the account has had more than its share. Until the
// letter is opened, the source holds the object and its file. Any answer fills in the object's
// facts.

// For a rule that is not cached. A derived one may have been left for another request.
uint64_t rule_source_request(struct rule_source *source, const struct rule_place *place,
                             uint64_t offset);
// For an object that was not examined; the answer is its `runtime`, or a bundle's `listing`. Most
// are examined along with their first rules.
uint64_t rule_source_examine(struct rule_source *source, const struct rule_place *place);

struct rule_source_stats {
    // These only grow.
    uint64_t misses;   // requests for a rule
    uint64_t refusals; // requests that got no ticket because of their account's share
    uint64_t files_set_aside;
    uint64_t worker_cpu_time;

    uint64_t cached_rules, cache_bytes;
    pid_t workers[FAIR_QUEUE_WORKERS]; // 0 where none runs
};
struct rule_source_stats rule_source_stats(const struct rule_source *source);
