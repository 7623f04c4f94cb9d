// Says what a process belongs to: its cgroup, unit, container, pod and service. A labeler belongs
// to one thread. It is asked once for each process that is sampled, and again if that moves.
#pragma once

#include <sys/types.h>

#include "process/labels.h"

struct labeler;

// The process may be gone already.
struct label_subject {
    pid_t pid;
    uint64_t cgroup_id; // in cgroup v2
    uint32_t mount_namespace;
    pid_t cgroup_elder; // these two as in struct sample_record
    uint32_t cgroup_set;
    const char *exe; // "" for a kernel thread, or if it is not known
    const char *comm;
    bool is_kernel_thread;
};

struct labeler *labeler_new(void);
// Reads /proc, /sys and the container runtimes' files below another root.
struct labeler *labeler_new_at(const char *root);
void labeler_free(struct labeler *labeler);
// Sets `labels` to a new reference to the best that is known so far. Returns 0 if that is final,
// and else a ticket after which it is worth asking again.
uint64_t labeler_describe(struct labeler *labeler, const struct label_subject *subject,
                          struct process_labels **labels);
