#include "sample/tracefs.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>

#include "base/capability.h"
#include "base/file.h"

// A hundred times a distribution's list.
#define MAX_LIST_SIZE (16 * MIB)

static int mount_privately(void)
{
    ADMIN_SCOPE;
    AUTO_CLOSE int context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;
    int root = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    return root < 0 ? -errno : root;
}

int tracefs_open(struct error *error)
{
    AUTO_CLOSE int mounted = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (mounted >= 0 && faccessat(mounted, "events", X_OK, AT_EACCESS) == 0)
        return TAKE_FD(mounted);
    int root = mount_privately();
    if (root >= 0)
        return root;
    if (root == -ENODEV)
        return error_set(error, ENOTSUP, "this kernel has no tracepoints (CONFIG_EVENT_TRACING)");
    error_sys(error, -root, "cannot read the list of tracepoints");
    error_cure(error, "run profd with sudo, or mount a tracefs that it may read on "
                      "/sys/kernel/tracing");
    return root;
}

long tracefs_find(int tracefs, const char *name)
{
    const char *colon = strchr(name, ':');
    if (!colon || strpbrk(name, "/."))
        return -ENOENT;
    AUTO_FREE char *path = xasprintf("events/%.*s/%s/id", (int)(colon - name), name, colon + 1);
    AUTO_CLOSE int file = openat(tracefs, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOTDIR || errno == ENAMETOOLONG ? -ENOENT : -errno;
    long id;
    return fd_read_number(file, &id) ?: id;
}

void tracefs_list(int tracefs, string_list *names)
{
    AUTO_BUFFER text = {0};
    file_read_all(tracefs, "available_events", MAX_LIST_SIZE, &text);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && *line;)
        vec_push(names, xstrdup(line));
}
