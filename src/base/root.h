// Paths as another process sees them. These calls can hang with a file system. They return -1 and
// set errno on failure.
#pragma once

#include <sys/stat.h>

#include "base/macros.h"

// Stands for this process, whatever /proc calls it.
#define ROOT_OF_SELF (-1)

// An O_PATH descriptor of a process's root directory.
int root_open(pid_t pid);
// Whether `root` is that process's root: the same directory, in the same mount.
bool root_is_that_of(int root, pid_t pid);
// An O_PATH descriptor, since really opening a device or a FIFO has effects. Neither ".." nor a
// link leads out of `root`, which may be AT_FDCWD for no bound. `flags` is 0 or O_NOFOLLOW.
int root_locate(int root, const char *path, int flags);
// Opens a regular file or a directory in `root` for reading.
int root_open_file(int root, const char *path);
// Whether a file is open to all, going by its mode and by the way to it. Rights change for this
// thread alone. A process without any special ones may use whatever it can read.
bool root_file_is_public(int root, const char *path, const struct stat *status);
