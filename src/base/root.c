#include "base/root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"

// openat2 gives up when a rename or a mount races with it.
#define MAX_ATTEMPTS 4

int root_open(pid_t pid)
{
    char path[32] = "/";
    if (pid != ROOT_OF_SELF)
        snprintf(path, sizeof(path), "/proc/%d/root", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

bool root_is_that_of(int root, pid_t pid)
{
    AUTO_CLOSE int other = root_open(pid);
    const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC, fields = STATX_INO | STATX_MNT_ID;
    struct statx first, second;
    return other >= 0 && statx(root, "", flags, fields, &first) == 0 &&
           statx(other, "", flags, fields, &second) == 0 && first.stx_mnt_id == second.stx_mnt_id &&
           first.stx_ino == second.stx_ino;
}

int root_locate(int root, const char *path, int flags)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC | flags,
        .resolve = RESOLVE_NO_MAGICLINKS | (root == AT_FDCWD ? 0 : RESOLVE_IN_ROOT),
    };
    for (int attempt = 1;; attempt++) {
        int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
        if (fd >= 0 || errno != EAGAIN || attempt == MAX_ATTEMPTS)
            return fd;
    }
}
