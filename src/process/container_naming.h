// The errand that finds what a container or a pod is called, from whichever source knows.
#pragma once

#include "process/labels.h"

// It owns all that it points at.
struct container_naming {
    char *root;      // put before every path: "" on a host
    char *node;      // the host's name in its cluster
    char *directory; // of the cgroup
    bool reads_files, may_ask_conmon;

    label_list labels; // those known so far, to which it adds
    bool is_complete;  // it has its own name, and not just that of its pod or its main program
};

void container_naming_run(void *data);
// Accepts NULL.
void container_naming_free(void *data);
