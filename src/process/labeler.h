// Says what a process belongs to: its cgroup, unit, container, pod and service. A labeler belongs
// to one thread. It is asked once for each process that is sampled, and again if that moves.
#pragma once

#include <sys/types.h>

#include "base/macros.h"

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

// NULL where a label does not apply; `service_name` always does.
struct process_labels {
    const char *service_name, *cgroup, *systemd_unit, *container_id, *pod_uid;
};

#define KERNEL_SERVICE "kernel"
#define OTHER_SERVICE "other"

struct labeler *labeler_new(void);
// Reads /proc, /sys and the container runtimes' files below another root.
struct labeler *labeler_new_at(const char *root);
void labeler_free(struct labeler *labeler);
// The strings hold until the next call.
struct process_labels labeler_describe(struct labeler *labeler,
                                       const struct label_subject *subject);
