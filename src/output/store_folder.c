#include "output/store_folder.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/output_file.h"
#include "base/sudo.h"

#define DIRECTORY_MODE 0750
#define FILE_MODE 0640
#define SERVICE_USER "profd"
// As many as the kernel follows.
#define MAX_LINKS 40

struct walk {
    uid_t caller_user;
    gid_t caller_group;
    unsigned links;
    struct error *error;
};

static bool is_service(uid_t user, gid_t group)
{
    char texts[4 * KIB];
    struct passwd entry, *found = NULL;
    getpwnam_r(SERVICE_USER, &entry, texts, sizeof(texts), &found);
    return found && (found->pw_uid == user || found->pw_gid == group);
}

static bool trusts_user(const struct walk *walk, uid_t user)
{
    return user == 0 || user == geteuid() || user == walk->caller_user || is_service(user, -1);
}

static bool trusts_group(const struct walk *walk, gid_t group)
{
    return group == 0 || group == getegid() || group == walk->caller_group || is_service(-1, group);
}

// An owner can give what is made below a group or an ACL of their own, and whoever can write can
// put another folder in the store's place. In a sticky one, such as /tmp, they can only come first.
static int check_access(const struct walk *walk, const char *path, const struct stat *status,
                        bool holds_profiles)
{
    bool is_guarded = S_ISLNK(status->st_mode) || (status->st_mode & S_ISVTX && !holds_profiles);
    if (!trusts_user(walk, status->st_uid))
        error_set(walk->error, EPERM, "%s belongs to user %u", path, status->st_uid);
    else if (!is_guarded && status->st_mode & S_IWOTH)
        error_set(walk->error, EPERM, "%s can be changed by any user", path);
    else if (!is_guarded && status->st_mode & S_IWGRP && !trusts_group(walk, status->st_gid))
        error_set(walk->error, EPERM, "%s can be changed by group %u", path, status->st_gid);
    else
        return 0;
    error_wrap(walk->error, "another user could read the profiles");
    return -EPERM;
}

static int walk_to(struct walk *walk, const char *target, size_t store_length, bool creates);

static int follow_link(struct walk *walk, const char *path, bool holds_profiles)
{
    char target[PATH_MAX] = "";
    if (readlink(path, target, sizeof(target) - 1) < 0 || ++walk->links > MAX_LINKS)
        return error_sys(walk->error, walk->links > MAX_LINKS ? ELOOP : errno, "cannot use %s",
                         path);
    int parent_length = *target == '/' ? 0 : (int)(strrchr(path, '/') + 1 - path);
    AUTO_FREE char *whole = xasprintf("%.*s%s", parent_length, path, target);
    return walk_to(walk, whole, strlen(whole) - holds_profiles, false);
}

static int enter(struct walk *walk, const char *path, bool holds_profiles, bool creates)
{
    if (creates && mkdir(path, DIRECTORY_MODE) == 0) {
        AUTO_FREE char *parent = xasprintf("%s/..", path);
        store_folder_sync(parent);
    } else if (creates && errno != EEXIST) {
        return error_sys(walk->error, errno, "cannot create %s", path);
    }
    struct stat status;
    if (lstat(path, &status) < 0)
        return error_sys(walk->error, errno, "cannot use %s", path);
    if (!S_ISLNK(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_sys(walk->error, ENOTDIR, "cannot use %s", path);
    int result = check_access(walk, path, &status, holds_profiles);
    return result == 0 && S_ISLNK(status.st_mode) ? follow_link(walk, path, holds_profiles)
                                                  : result;
}

// `target` is absolute. The folders whose paths are longer than `store_length` hold profiles.
static int walk_to(struct walk *walk, const char *target, size_t store_length, bool creates)
{
    AUTO_FREE char *path = xasprintf("%s/", target);
    int result = 0;
    for (char *slash = path; result == 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        result = enter(walk, path, (size_t)(slash - path) > store_length, creates);
    }
    return result;
}

static int reach(const char *directory, enum store_place place, bool creates, struct error *error)
{
    AUTO_FREE char *here = *directory == '/' ? NULL : getcwd(NULL, 0);
    if (*directory != '/' && !here)
        return error_sys(error, errno, "cannot use %s", directory);
    AUTO_FREE char *store = here ? xasprintf("%s/%s", here, directory) : xstrdup(directory);
    AUTO_FREE char *path = store_place_path(store, place);
    struct walk walk = {.error = error};
    // Whoever may run profd through sudo has nothing to gain from a folder.
    sudo_read_id("SUDO_UID", &walk.caller_user);
    sudo_read_id("SUDO_GID", &walk.caller_group);
    return walk_to(&walk, path, strlen(store), creates);
}

int store_folder_check(const char *directory, enum store_place place, struct error *error)
{
    return reach(directory, place, false, error);
}

int store_folder_make(const char *directory, enum store_place place, struct error *error)
{
    int result = reach(directory, place, true, error);
    if (result == -EPERM)
        error_cure(error, "set dir to a folder that only root and profd's own user can change, "
                          "such as /var/lib/profd");
    return result;
}

int store_folder_write(const char *path, const struct buffer *bytes, uint64_t *size,
                       struct error *error)
{
    struct error unheard;
    error = error ?: &unheard;
    CLEANUP(output_file_freep) struct output_file *file = output_file_open(path, FILE_MODE, error);
    if (!file)
        return -error->code;
    int fd = output_file_fd(file), result = fd_write_all(fd, bytes->data, bytes->size);
    if (result < 0)
        return error_sys(error, -result, "cannot write %s", path);
    struct stat status;
    if (size && fstat(fd, &status) == 0)
        *size = MAX(status.st_size, status.st_blocks * S_BLKSIZE);
    return output_file_commit(file, error);
}

void store_folder_sync(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        fsync(fd);
}
