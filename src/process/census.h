// The processes that run now, with their names and labels. Taking it waits, but not for one that
// hangs.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "process/labels.h"

struct resident {
    pid_t pid;
    string_list programs; // its own name first, then those of its executable and its title
    struct process_labels *labels;
};

typedef VEC(struct resident) census;

// Leaves the calling process out. `node` is as for labeler_new().
int census_take(census *residents, const char *node, struct error *error);
void census_free(census *residents);
