// An event by the name that perf gives it, and what the kernel is asked for.
#pragma once

#include "sample/pmus.h"

enum event_class {
    EVENT_SOFTWARE, // the kernel shows each one
    EVENT_CLOCK,    // nanoseconds, sampled at a frequency
    EVENT_HARDWARE, // sampled at a frequency
    EVENT_TRACEPOINT,
};

// On a hybrid CPU, each kind of core counts an event with a unit of its own.
struct event_part {
    struct perf_event_attr attributes;
    struct cpu_list cpus;
    const char *pmu; // its name, if there are several parts
};

struct event_spec {
    char *name; // the same for all its aliases, with the modifier
    enum event_class class;
    VEC(struct event_part) parts;
};

// Opens nothing. A tracepoint's number is left for tracefs to tell. -ENOENT if the name is unknown.
// The spec borrows from `pmus`.
int event_spec_parse(const char *text, const pmu_list *pmus, struct event_spec *spec,
                     struct error *error);
void event_spec_free(struct event_spec *spec);
// Adds the names that may be events here, but for tracepoints.
void event_spec_list(const pmu_list *pmus, bool with_aliases, string_list *names);
