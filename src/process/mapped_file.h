// Opens the file behind a mapping as the process sees it, and only if it is the mapped one. This
// can hang with a file system.
#pragma once

#include <sys/stat.h>

#include "process/maps.h"

#define MAPPED_FILE_MAX_NEIGHBOURS 4

struct mapped_file_request {
    struct maps_entry mapping;
    pid_t thread; // of the process; it may be gone
    // Processes that are likely to share its root, for when it is gone; 0 for none.
    pid_t neighbours[MAPPED_FILE_MAX_NEIGHBOURS];
    // When the mapping was made, by the wall clock; 0 if it is known to be there still.
    uint64_t mapped_at;
    // A later time at which the process had it, or 0. A mapping shows whatever is written to its
    // file, so a change before this time makes no difference.
    uint64_t in_use_at;
};

// Returns a descriptor for reading, or a negative errno.
int mapped_file_open(const struct mapped_file_request *request, struct stat *status);
