#include "object/stamp.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"

#define FINGERPRINT_PART_SIZE (4 * KIB)

static uint64_t fingerprint_of(int fd, uint64_t size)
{
    char bytes[FINGERPRINT_PART_SIZE];
    uint64_t hash = 0, offsets[] = {0, size - MIN(size, sizeof(bytes))};
    for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
        ssize_t got = pread(fd, bytes, sizeof(bytes), offsets[i]);
        hash = XXH3_64bits_withSeed(bytes, MAX(got, 0), hash);
    }
    return hash;
}

int file_stamp_take(int fd, struct file_stamp *stamp)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    *stamp = (struct file_stamp){
        .size = status.st_size,
        .modified = clock_from_timespec(status.st_mtim),
        .changed = clock_from_timespec(status.st_ctim),
        .fingerprint = fingerprint_of(fd, status.st_size),
    };
    return 0;
}

bool file_stamp_holds(int fd, const struct file_stamp *stamp)
{
    struct stat status;
    if (fd_status(fd, &status) < 0 || (uint64_t)status.st_size != stamp->size)
        return false;
    return clock_from_timespec(status.st_ctim) == stamp->changed ||
           (clock_from_timespec(status.st_mtim) == stamp->modified &&
            fingerprint_of(fd, stamp->size) == stamp->fingerprint);
}
