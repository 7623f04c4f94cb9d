// Keeps the BPF map of included and excluded cgroups in step with their paths. A service that
// restarts gets a new cgroup, with a new id, at the old path.
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct cgroup_filter;

// A path is a cgroup v2 directory, or lies below the place where cgroup v2 is mounted.
struct cgroup_filter *cgroup_filter_new(const string_list *included, const string_list *excluded,
                                        bool may_be_missing, struct error *error);
void cgroup_filter_free(struct cgroup_filter *filter);
void cgroup_filter_update(struct cgroup_filter *filter, int map_fd);

// Where cgroup v2 is mounted, or NULL.
const char *cgroup_v2_root(void);
