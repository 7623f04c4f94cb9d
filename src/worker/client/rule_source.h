// Unwind rules for objects: from a cache, and on a miss from the unwind worker. It belongs to one
// thread.
#pragma once

#include <sys/types.h>

#include "object/lookup.h"
#include "object/object.h"
#include "unwind/rule_cache.h"

struct rule_source;

// The code that a rule is wanted for.
struct rule_place {
    struct object *object;
    const char *path; // with `pid`, of a process that maps the file, it leads to the debug file
    pid_t pid;
    uint64_t code_start, code_size, code_offset; // of the mapping
    // A stack, perhaps empty, whose return addresses are asked about in the same breath.
    const uint64_t *words;
    size_t word_count;
    uint64_t address_mask;
};

// Starts the worker, so that a host where it cannot run is reported before recording. `scale` is as
// for rule_cache_new().
struct rule_source *rule_source_new(const string_list *debug_dirs, size_t scale,
                                    struct error *error);
void rule_source_free(struct rule_source *source);

struct cached_rule rule_source_cached(struct rule_source *source, const struct object *object,
                                      uint64_t offset);
// For a rule that is not cached. Also fills in the object's facts. There is no rule if the file is
// closed, changed or set aside.
struct cached_rule rule_source_ask(struct rule_source *source, const struct rule_place *place,
                                   uint64_t offset);
// The named symbols, to free. NULL if the file is closed, changed or set aside.
struct symbol_lookup *rule_source_look_up(struct rule_source *source, struct object *object,
                                          const char *const *names, size_t count);

struct rule_source_stats {
    uint64_t cached_rules, files_set_aside;
    pid_t worker;
};
struct rule_source_stats rule_source_stats(const struct rule_source *source);
