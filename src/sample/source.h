// A source of samples: BPF programs that call capture_sample(), and what they are attached to.
// A kind of source embeds this struct first in its own. The sampler loads the programs, and calls
// the operations on its own thread.
#pragma once

#include <bpf/libbpf.h>

#include "sample/cpu_events.h"
#include "sample_record.h" // the skeletons use its types

struct source;

struct source_operations {
    int (*attach)(struct source *source, const struct cpu_list *cpus, struct error *error);
    // Called after each drain; may be NULL.
    void (*tend)(struct source *source, uint64_t now);
    // Follows CPU hotplug; may be NULL.
    int (*refresh)(struct source *source, struct error *error);
    // No samples come afterwards.
    void (*detach)(struct source *source);
    void (*free)(struct source *source);
};

struct sample_type {
    const char *name, *unit;
};

struct source {
    const struct source_operations *operations;
    struct bpf_object *programs; // opened, not loaded
    struct sample_type types[2]; // the second is the period's too
    int64_t period;
    uint64_t rate; // the most samples to expect in a second on one CPU
};
