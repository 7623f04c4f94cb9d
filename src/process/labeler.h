// Says what a process belongs to: its cgroup, unit, container, pod and service. It is asked once
// for each process that is sampled, and again if that moves. A labeler belongs to the thread of its
// errands' inbox, and never waits.
#pragma once

#include <sys/types.h>

#include "base/errand.h"
#include "process/labels.h"

struct labeler;

// The process may be gone already.
struct label_subject {
    pid_t pid;
    uint64_t time;      // of its sample
    uint64_t cgroup_id; // in cgroup v2
    uint32_t mount_namespace;
    pid_t cgroup_elder; // these two as in struct sample_record
    uint32_t cgroup_set;
    const char *exe; // "" for a kernel thread, or if it is not known
    const char *comm;
    bool is_kernel_thread;
};

struct description {
    struct process_labels *labels; // a new reference to the best that is known so far
    uint64_t ticket;               // after which to ask again, or 0
    bool is_final;  // if neither, something could not be read in time: ask again in a while
    bool is_placed; // its cgroup was found
};

// The letters of `errands` must have been opened when the labeler is freed. `node` is the
// host's name in its cluster, or NULL if that is its usual name.
struct labeler *labeler_new(struct errand_runner *errands, const char *node);
// Reads /proc, /sys and the container runtimes' files below another root.
struct labeler *labeler_new_at(struct errand_runner *errands, const char *node, const char *root);
// Accepts NULL.
void labeler_free(struct labeler *labeler);
struct description labeler_describe(struct labeler *labeler, const struct label_subject *subject);
// The labels of a process that has published its service's name or version; either may be NULL.
// Returns a new reference.
struct process_labels *labeler_name_service(struct labeler *labeler,
                                            const struct process_labels *labels, const char *name,
                                            const char *version);
