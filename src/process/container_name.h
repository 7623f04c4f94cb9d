// Names a container from the files of its runtime. No runtime's socket is ever asked, since access
// to one is as good as root.
#pragma once

#include <sys/types.h>

#include "process/cgroup_path.h"

// `root` is put before every path: "" on a host. False if no runtime knows the container.
bool container_name_find(const char *root, const char *container_id, char out[SERVICE_NAME_SIZE]);

// The main program is among the first processes, behind at most a few launchers.
struct cgroup_members {
    pid_t pids[8];
    size_t count;
};

struct cgroup_members cgroup_first_members(const char *directory);
// The first of them that does more than start others.
bool container_main_program(const char *root, const struct cgroup_members *members,
                            char out[SERVICE_NAME_SIZE]);
