#include "process/main_program.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

static const char *const launchers[] = {
    "sh",        "bash",        "dash",      "ash",       "busybox", "tini", "tini-static",
    "dumb-init", "docker-init", "catatonit", "s6-svscan", "runc",    "crun",
};

static bool is_launcher(const char *name)
{
    // runc runs itself from a copy in memory.
    return text_is_among(name, launchers, ARRAY_SIZE(launchers)) || text_after(name, "memfd:runc");
}

struct cgroup_members cgroup_first_members(const char *directory)
{
    struct cgroup_members members = {0};
    AUTO_FREE char *path = xasprintf("%s/cgroup.procs", directory);
    CLEANUP(fclosep) FILE *list = fopen(path, "re");
    char pid[16];
    while (list && members.count < ARRAY_SIZE(members.pids) && fscanf(list, "%15s", pid) == 1)
        members.pids[members.count++] = (pid_t)strtol(pid, NULL, 10);
    return members;
}

bool container_main_program(const char *root, const struct cgroup_members *members,
                            char out[SERVICE_NAME_SIZE])
{
    for (size_t i = 0; i < members->count; i++) {
        AUTO_FREE char *link = xasprintf("%s/proc/%d/exe", root, members->pids[i]);
        char exe[PATH_MAX] = "";
        if (readlink(link, exe, sizeof(exe) - 1) < 0)
            continue;
        if (text_ends_with(exe, " (deleted)"))
            exe[strlen(exe) - strlen(" (deleted)")] = '\0';
        service_name_clean(out, text_basename(exe));
        if (*out && !is_launcher(out))
            return true;
    }
    *out = '\0';
    return false;
}
