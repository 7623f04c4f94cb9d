// What tells one version of a file from the next, for files that are overwritten in place.
#pragma once

#include "base/macros.h"

struct file_stamp {
    uint64_t size;
    uint64_t modified, changed; // mtime and ctime
    uint64_t fingerprint;       // of the first and last pages, which hold the ELF headers
};

// Reads from the file, so it can hang with its file system. Returns 0 or a negative errno.
int file_stamp_take(int fd, struct file_stamp *stamp);
// Whether the file still has the contents that it had. Renaming or deleting it is no change.
bool file_stamp_holds(int fd, const struct file_stamp *stamp);
