// Podman starts each container through a conmon process, and puts the name on its command line.
// That serves where Podman's files do not: for rootless containers, and for storage that was moved.
#pragma once

#include <sys/types.h>

#include "process/labels.h"

// Looks for the container's conmon among the ancestors of one of its processes. A command line lies
// in the process's own memory, so its owner can make this hang.
void conmon_label(const char *root, pid_t member, const char *container_id, label_list *labels);
