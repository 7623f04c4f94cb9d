// Descriptors and small files. Functions return 0 or a negative errno, and retry on EINTR.
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"

static inline void closep(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
#define AUTO_CLOSE CLEANUP(closep)
DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

int fd_write_all(int fd, const void *bytes, size_t size);
// Appends all that is left to `out`; -EFBIG past `limit` bytes.
int fd_read_all(int fd, size_t limit, struct buffer *out);
// The same for a path, relative to `directory` or AT_FDCWD.
int file_read_all(int directory, const char *path, size_t limit, struct buffer *out);
// Reads a file that holds one number, such as a sysctl.
int file_read_number(const char *path, long *out);
// The same for one that is kept open, which takes a third of the time.
int fd_read_number(int fd, long *out);
// The user that a file belongs to, or -1, which is no user.
uid_t fd_owner(int fd);
// As fstat(), but by the plain system call. The C library's costs a signal in a worker's sandbox.
int fd_status(int fd, struct stat *status);
// What execvp() would run, or else the name itself; to free.
char *file_find_program(const char *name);
