#include "process/membership.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "process/cgroup_path.h"

#define MAX_MEMBERSHIP_SIZE (64 * KIB)
#define FILEID_KERNFS 0xfe
#define CGROUP_MOUNTS "/sys/fs/cgroup"

struct cgroup_mounts cgroup_mounts_at(const char *root)
{
    AUTO_FREE char *marker = xasprintf("%s" CGROUP_MOUNTS "/cgroup.controllers", root);
    return (struct cgroup_mounts){.root = root, .has_v1 = access(marker, F_OK) < 0};
}

// cgroup v2 has no controllers in its name.
static char *mount_of(struct cgroup_mounts mounts, const char *controllers)
{
    const char *name = *controllers ? controllers : mounts.has_v1 ? "unified" : NULL;
    return xasprintf("%s" CGROUP_MOUNTS "%s%s", mounts.root, name ? "/" : "", name ?: "");
}

static struct membership membership_at(const char *mount, const char *path)
{
    return (struct membership){.path = xstrdup(path), .directory = xasprintf("%s%s", mount, path)};
}

// A cgroup's id is its file handle.
struct membership membership_of_id(struct cgroup_mounts mounts, uint64_t id)
{
    AUTO_FREE char *mount = mount_of(mounts, "");
    AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof(*handle) + sizeof(id));
    handle->handle_bytes = sizeof(id);
    handle->handle_type = FILEID_KERNFS;
    memcpy(handle->f_handle, &id, sizeof(id));
    AUTO_CLOSE int top = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = top < 0 ? -1 : open_by_handle_at(top, handle, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return (struct membership){0};
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    char directory[PATH_MAX] = "";
    const char *path =
        readlink(link, directory, sizeof(directory) - 1) < 0 ? NULL : text_after(directory, mount);
    return path ? membership_at(mount, *path ? path : "/") : (struct membership){0};
}

// A container's path says most, then the hierarchies that systemd keeps. Other controllers group
// processes for ends of their own.
static int rank_membership(const char *controllers, const char *path)
{
    if (text_equal(path, "/"))
        return !*controllers;
    if (strlen(path) > CONTAINER_ID_LENGTH && *cgroup_path_parse(path).container_id)
        return *controllers ? 4 : 5;
    return !*controllers ? 3 : text_equal(controllers, "name=systemd") ? 2 : 0;
}

// Each line reads "NUMBER:CONTROLLERS:PATH".
struct membership membership_of_process(struct cgroup_mounts mounts, pid_t pid)
{
    AUTO_FREE char *file = xasprintf("%s/proc/%d/cgroup", mounts.root, pid);
    AUTO_BUFFER text = {0};
    if (file_read_all(AT_FDCWD, file, MAX_MEMBERSHIP_SIZE, &text) < 0)
        return (struct membership){0};
    const char *best_controllers = "", *best_path = "/";
    int best_rank = 0;
    for (char *rest = text.data, *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        int rank = path ? rank_membership(controllers, path) : 0;
        if (rank > best_rank) {
            best_rank = rank;
            best_controllers = text_after(controllers, "name=") ?: controllers;
            best_path = path;
        }
    }
    AUTO_FREE char *mount = mount_of(mounts, best_controllers);
    return membership_at(mount, best_path);
}

bool membership_has_id(const struct membership *membership, uint64_t id)
{
    struct stat status;
    return membership->path && stat(membership->directory, &status) == 0 && status.st_ino == id;
}

void membership_free(struct membership *membership)
{
    free(TAKE_PTR(membership->path));
    free(TAKE_PTR(membership->directory));
}
