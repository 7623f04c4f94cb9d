// Resolves FILE:FUNC to a file and its sites, through the probe worker.
#pragma once

#include "site/sites.h"
#include "site/spec.h"

struct probe_target {
    struct probe_spec spec;
    char *path; // of the file, or of the kernel's debug file
    int fd;     // the very file that was read, whatever happens to its path
    struct probe_sites sites;
};

// A FILE without a slash is also looked for in $PATH. Blocks until the search is done.
struct probe_target *probe_target_open(const char *spec, const string_list *debug_dirs,
                                       struct error *error);
void probe_target_free(struct probe_target *target);
DEFINE_CLEANUP(struct probe_target *, probe_target_free)
