// Unwind rules for objects: from a cache, and on a miss from the unwind worker. It belongs to one
// thread.
#pragma once

#include <sys/types.h>

#include "object/lookup.h"
#include "object/object.h"
#include "unwind/rule_cache.h"

struct rule_source;

// Starts the worker, so that a host where it cannot run is reported before recording.
struct rule_source *rule_source_new(const string_list *debug_dirs, struct error *error);
void rule_source_free(struct rule_source *source);

// Also fills in the object's facts. There is no rule if the file is closed, changed or set aside.
// `path` and `pid`, of a process that maps the file, lead to its debug file.
struct cached_rule rule_source_find(struct rule_source *source, struct object *object,
                                    const char *path, pid_t pid, uint64_t offset);
// The named symbols, to free. NULL if the file is closed, changed or set aside.
struct symbol_lookup *rule_source_look_up(struct rule_source *source, struct object *object,
                                          const char *const *names, size_t count);

struct rule_source_stats {
    uint64_t cached_rules, files_set_aside;
    pid_t worker;
};
struct rule_source_stats rule_source_stats(const struct rule_source *source);
