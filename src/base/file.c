#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"

#define MIN_READ_SIZE (4 * KIB)

int fd_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (written < 0)
            return -errno;
        done += written;
    }
    return 0;
}

int fd_read_all(int fd, size_t limit, struct buffer *out)
{
    for (size_t total = 0; total <= limit;) {
        size_t before = out->size, wanted = MIN(MAX(MIN_READ_SIZE, total / 2), MIB);
        void *space = buffer_extend(out, wanted);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, space, wanted));
        buffer_truncate(out, before + MAX(got, 0));
        if (got <= 0)
            return got < 0 ? -errno : 0;
        total += got;
    }
    return -EFBIG;
}

int file_read_all(int directory, const char *path, size_t limit, struct buffer *out)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_all(fd, limit, out);
}

int fd_read_number(int fd, long *out)
{
    char text[64], *end;
    ssize_t size = TEMP_FAILURE_RETRY(pread(fd, text, sizeof(text) - 1, 0));
    if (size < 0)
        return -errno;
    text[size] = '\0';
    *out = strtol(text, &end, 10);
    return end != text ? 0 : -EINVAL;
}

int file_read_number(const char *path, long *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_number(fd, out);
}

uid_t fd_owner(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_uid : (uid_t)-1;
}

int fd_status(int fd, struct stat *status)
{
    return syscall(SYS_fstat, fd, status);
}

char *file_find_program(const char *name)
{
    const char *directories = getenv("PATH");
    AUTO_FREE char *copy = directories && !strchr(name, '/') ? xstrdup(directories) : NULL;
    for (char *rest = copy; rest;) {
        const char *directory = strsep(&rest, ":");
        AUTO_FREE char *path = xasprintf("%s/%s", *directory ? directory : ".", name);
        if (access(path, X_OK) == 0)
            return TAKE_PTR(path);
    }
    return xstrdup(name);
}
