#include "base/output_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/random.h"
#include "base/sudo.h"
#include "base/text.h"
#include "base/units.h"

struct output_file {
    int fd;
    int directory; // -1 when writing in place
    char *path;
    char temporary[48]; // empty while the file has no name
};

static void choose_temporary_name(struct output_file *file)
{
    snprintf(file->temporary, sizeof(file->temporary), OUTPUT_FILE_TEMPORARY_PREFIX "%016" PRIx64,
             random_u64());
}

static int create_beside(struct output_file *file, mode_t mode)
{
    AUTO_FREE char *copy = xstrdup(file->path);
    if (!*text_basename(file->path))
        return *file->path ? -EISDIR : -ENOENT;
    file->directory = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file->directory < 0)
        return -errno;
    file->fd = openat(file->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (file->fd < 0 && errno == EOPNOTSUPP) {
        choose_temporary_name(file);
        file->fd =
            openat(file->directory, file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    }
    return file->fd < 0 ? -errno : 0;
}

// The descriptor that a path stands for, or -1. Its file is shared, so it must not be replaced.
static int descriptor_named(const char *path)
{
    const char *number = text_after(path, "/dev/fd/") ?: text_after(path, "/proc/self/fd/");
    uint64_t fd;
    if (number && parse_number(number, 0, INT_MAX, &fd, NULL) == 0)
        return (int)fd;
    if (text_equal(path, "/dev/stderr"))
        return STDERR_FILENO;
    return text_equal(path, "-") || text_equal(path, "/dev/stdout") ? STDOUT_FILENO : -1;
}

static int open_destination(struct output_file *file, mode_t mode)
{
    struct stat status;
    int shared = descriptor_named(file->path);
    if (shared >= 0) {
        file->fd = fcntl(shared, F_DUPFD_CLOEXEC, 3);
        return file->fd < 0 ? -errno : 0;
    }
    // Only the kernel follows links, and O_CREAT is given for a pipe, so that fs.protected_symlinks
    // and fs.protected_fifos guard against what others plant in /tmp.
    AUTO_CLOSE int found = open(file->path, O_PATH | O_CLOEXEC);
    if (found < 0 || fstat(found, &status) < 0)
        return errno == ENOENT ? create_beside(file, mode) : -errno;
    if (!S_ISREG(status.st_mode)) {
        file->fd = open(file->path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, mode);
        return file->fd < 0 ? -errno : 0;
    }
    AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", found);
    char resolved[PATH_MAX] = "";
    if (readlink(self, resolved, sizeof(resolved) - 1) < 0)
        return -errno;
    free(file->path);
    file->path = xstrdup(resolved);
    if (faccessat(AT_FDCWD, resolved, W_OK, AT_EACCESS) < 0)
        return -errno;
    return create_beside(file, mode);
}

struct output_file *output_file_open(const char *path, mode_t mode, struct error *error)
{
    struct output_file *file = NEW(struct output_file);
    *file = (struct output_file){.fd = -1, .directory = -1, .path = xstrdup(path)};
    int result = open_destination(file, mode);
    if (result < 0) {
        error_sys(error, -result, "cannot write %s", path);
        output_file_free(file);
        return NULL;
    }
    return file;
}

int output_file_fd(const struct output_file *file)
{
    return file->fd;
}

void output_file_give_to_caller(struct output_file *file)
{
    uid_t uid;
    gid_t gid;
    if (file->directory < 0 || !sudo_read_id("SUDO_UID", &uid) || !sudo_read_id("SUDO_GID", &gid))
        return;
    // Some file systems have no owners; the file is still worth having.
    (void)!fchown(file->fd, uid, gid);
}

static int give_name(struct output_file *file)
{
    const char *name = text_basename(file->path);
    if (!*file->temporary) {
        AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", file->fd);
        if (linkat(AT_FDCWD, self, file->directory, name, AT_SYMLINK_FOLLOW) == 0)
            return 0;
        if (errno != EEXIST)
            return -errno;
        choose_temporary_name(file);
        if (linkat(AT_FDCWD, self, file->directory, file->temporary, AT_SYMLINK_FOLLOW) < 0)
            return -errno;
    }
    if (renameat(file->directory, file->temporary, file->directory, name) < 0)
        return -errno;
    *file->temporary = '\0';
    return 0;
}

int output_file_commit(struct output_file *file, struct error *error)
{
    if (file->directory < 0)
        return 0;
    int result = fsync(file->fd) < 0 ? -errno : give_name(file);
    if (result < 0)
        return error_sys(error, -result, "cannot write %s", file->path);
    AUTO_CLOSE int directory = openat(file->directory, ".", O_RDONLY | O_CLOEXEC);
    if (directory >= 0)
        fsync(directory);
    return 0;
}

void output_file_free(struct output_file *file)
{
    if (*file->temporary)
        unlinkat(file->directory, file->temporary, 0);
    closep(&file->fd);
    closep(&file->directory);
    free(file->path);
    free(file);
}
