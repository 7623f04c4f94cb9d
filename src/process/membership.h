// Asks the kernel which cgroup a process is in. These calls wait for a lock that the kernel can
// hold for long, so they are for an errand.
#pragma once

#include <sys/types.h>

#include "base/macros.h"

// Both are NULL if the cgroup is not known.
struct membership {
    char *path;      // within its hierarchy
    char *directory; // where that is mounted
};

// Where the hierarchies are. `root` is put before every path: "" on a host.
struct cgroup_mounts {
    const char *root;
    bool has_v1;
};

struct cgroup_mounts cgroup_mounts_at(const char *root);

// By a cgroup v2 id, which finds it even when the process has gone or moved.
struct membership membership_of_id(struct cgroup_mounts mounts, uint64_t id);
// In the hierarchy that says most about a live process.
struct membership membership_of_process(struct cgroup_mounts mounts, pid_t pid);
bool membership_has_id(const struct membership *membership, uint64_t id);
void membership_free(struct membership *membership);
