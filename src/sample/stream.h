// Samples and sideband records in time order, as the layers above take them. A sampler is such a
// stream, and so is a test's replay of one.
#pragma once

#include "sample/heap_plans.h"
#include "sample/sideband.h"
#include "sample/source.h"

struct sample_consumer {
    void (*sample)(void *context, const struct sample *sample);
    change_visitor *change;
    void (*note)(void *context, const struct sample_note *note);
    void (*memory_note)(void *context, const struct memory_note *note);
    struct backlog (*backlog)(void *context);
    void *context;
};

struct sample_stream {
    // Delivers what has happened so far. Returns a time before which nothing more will come.
    uint64_t (*drain)(void *context, const struct sample_consumer *consumer);
    // Visits a process's changes that have happened, but have not been delivered.
    void (*peek)(void *context, pid_t pid, change_visitor *visit, void *visit_context);
    // The process's next sample is wanted at once, as its first one was.
    void (*expect)(void *context, pid_t pid);
    // Until this time, the first samples of a record's `program` can wait. May be NULL.
    void (*excuse)(void *context, uint64_t program, uint64_t until);
    // Sets how much is copied of the stacks of a record's process whose top is unknown. May be
    // NULL.
    void (*set_window)(void *context, const struct sample_record *record, size_t chunks);
    // No more samples are wanted of a record's process, until it changes its program, name or
    // cgroup. Some may still come. May be NULL.
    void (*dismiss)(void *context, const struct sample_record *record);
    // An open sample was taken before its process had a plan. If it is a wait, it is to be captured
    // anew. May be NULL.
    void (*renew)(void *context, const struct sample *sample);
    void *context;
    struct heap_plan_maps heap_plans;
};
