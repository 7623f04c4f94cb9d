// Names a container that no runtime knows after the program that it runs.
#pragma once

#include <sys/types.h>

#include "process/cgroup_path.h"

// The main program is among the first processes, behind at most a few launchers.
struct cgroup_members {
    pid_t pids[8];
    size_t count;
};

struct cgroup_members cgroup_first_members(const char *directory);
// The first of them that does more than start others. `root` is put before every path.
bool container_main_program(const char *root, const struct cgroup_members *members,
                            char out[SERVICE_NAME_SIZE]);
