// Preloaded into a worker. Just before its greeting, which it sends from inside its sandbox, this
// tries the calls that look up a path, and prints each one's name and errno.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void report(const char *name, long result)
{
    char line[64];
    (void)!write(1, line, sprintf(line, "%s %d\n", name, result < 0 ? errno : 0));
}

#define TRY(call, ...) report(#call, syscall(SYS_##call, __VA_ARGS__))

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    const char *path = "/etc/passwd";
    static long out[512], how[3];
    struct stat status = {0};
    report("fstat", fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? 0 : -1);
    TRY(newfstatat, AT_FDCWD, path, out, 0);
    TRY(newfstatat, AT_FDCWD, path, out, AT_EMPTY_PATH);
    TRY(newfstatat, fd, path, out, AT_EMPTY_PATH);
    TRY(newfstatat, fd, path, out, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    TRY(statx, fd, path, AT_EMPTY_PATH, STATX_SIZE, out);
    TRY(faccessat, fd, path, F_OK);
    TRY(faccessat2, fd, path, F_OK, AT_EMPTY_PATH);
    TRY(readlinkat, fd, path, out, sizeof(out));
    TRY(name_to_handle_at, fd, path, out, out, AT_EMPTY_PATH);
    TRY(openat, fd, path, O_PATH);
    TRY(openat2, fd, path, how, sizeof(how));
    TRY(open_tree, fd, path, AT_EMPTY_PATH);
    TRY(statfs, path, out);
    TRY(listxattr, path, out, sizeof(out));
    TRY(chdir, path);
#ifdef __x86_64__
    TRY(stat, path, out);
    TRY(lstat, path, out);
    TRY(access, path, F_OK);
    TRY(open, path, O_PATH);
#endif
    (void)message, (void)flags;
    _exit(0);
}
