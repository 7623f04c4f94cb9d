#include "base/root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/capability.h"
#include "base/file.h"

// openat2 gives up when a rename or a mount races with it.
#define MAX_ATTEMPTS 4
#define NOBODY 65534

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

int root_open_file(int root, const char *path)
{
    AUTO_CLOSE int place = root_locate(root, path, 0);
    struct stat status;
    if (place < 0 || fstat(place, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", place);
    return open(link, O_RDONLY | O_CLOEXEC);
}

// Who this thread is to the file systems.
struct file_identity {
    uid_t user;
    gid_t group;
    int group_count;
    gid_t *groups;
};

// Puts an identity in force for this thread alone, and returns the one before, with its groups to
// free. The kernel would reset whether the process may dump core.
static struct file_identity swap_identity(struct file_identity wanted)
{
    bool is_dumpable = prctl(PR_GET_DUMPABLE) == 1;
    struct file_identity old = {.group_count = getgroups(0, NULL)};
    old.groups = xcalloc(old.group_count + 1, sizeof(gid_t));
    old.group_count = getgroups(old.group_count, old.groups);
    syscall(SYS_setgroups, wanted.group_count, wanted.groups); // glibc's changes every thread
    old.group = setfsgid(wanted.group);
    old.user = setfsuid(wanted.user);
    prctl(PR_SET_DUMPABLE, is_dumpable);
    return old;
}

static int locate_as_nobody(int root, const char *path)
{
    struct file_identity own = swap_identity((struct file_identity){NOBODY, NOBODY, 0, NULL});
    int handle = root_locate(root, path, 0);
    free(swap_identity(own).groups);
    free(own.groups);
    return handle;
}

bool root_file_is_public(int root, const char *path, const struct stat *status)
{
    bool is_root = geteuid() == 0;
    uint32_t dropped = capability_drop_file_access();
    AUTO_CLOSE int again = is_root ? locate_as_nobody(root, path) : root_locate(root, path, 0);
    capability_restore_file_access(dropped);
    struct stat found;
    return (status->st_mode & S_IROTH || (!is_root && !dropped)) && again >= 0 &&
           fstat(again, &found) == 0 && found.st_dev == status->st_dev &&
           found.st_ino == status->st_ino;
}
