// The functions that one process has registered in one way, with their names and unwind data. The
// workers list them from copies of what was registered.
#pragma once

#include "base/u64map.h"
#include "runtime/jit/code_map.h"
#include "runtime/jit/images.h"
#include "runtime/jit/registrations.h"

struct registered_span;
typedef VEC(struct registered_span) registered_spans; // by address

// Zeroed but for the first two, it is empty.
struct registry {
    enum code_part_kind kind;
    size_t *shared_memory; // as for a code map, and with the same bounds
    list_heads heads;
    size_t memory;
    uint64_t signature;
    uint64_t read_at; // or the process was found gone
    struct debt reading;
    struct u64map parts; // by key
    registered_spans named, described;
    // What was here has been taken out, at some moment before `replaced_until`.
    range_set replaced;
    uint64_t replaced_until;
};

void registry_free(struct registry *registry);
// Returns whether that is news.
bool registry_add_head(struct registry *registry, struct list_head head);
// Returns whether it has been read since `time`, if need be by this call.
bool registry_catch_up(struct registry *registry, struct target *target, uid_t user, uint64_t time);

// Both are for a sample taken at `time`. The function holds until the registry next catches up.
struct runtime_function *registry_find_name(const struct registry *registry, uint64_t address,
                                            uint64_t time);
bool registry_find_unwind_data(const struct registry *registry, uint64_t address, uint64_t time,
                               struct unwind_data *data);
