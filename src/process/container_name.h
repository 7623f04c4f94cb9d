// Names a container from the files of its runtime. No runtime's socket is ever asked, since access
// to one is as good as root.
#pragma once

#include "process/cgroup_path.h"

// `root` is put before every path: "" on a host. False if no runtime knows the container.
bool container_name_find(const char *root, const char *container_id, char out[SERVICE_NAME_SIZE]);
// The oldest program in a cgroup's directory that does more than start others.
bool container_main_program(const char *root, const char *directory, char out[SERVICE_NAME_SIZE]);
