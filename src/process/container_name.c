#include "process/container_name.h"

#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

// A runtime's description of a container is some tens of KiB.
#define MAX_DESCRIPTION_SIZE MIB

// The container's id goes between the two.
static const struct {
    const char *before, *after;
} descriptions[] = {
    {"/var/lib/docker/containers/", "/config.v2.json"},
    {"/run/containerd/io.containerd.runtime.v2.task/k8s.io/", "/config.json"},
    {"/run/containerd/io.containerd.runtime.v2.task/default/", "/config.json"},
    {"/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/", "/config.json"},
    {"/run/containers/storage/overlay-containers/", "/userdata/config.json"},
};

// These stay the same across replicas and restarts, so they come before the container's own name.
static const char *const naming_keys[] = {
    "io.kubernetes.container.name",     "io.kubernetes.cri.container-name",
    "com.docker.compose.service",       "com.docker.swarm.service.name",
    "com.amazonaws.ecs.container-name", "nerdctl/name",
};

static const char *const launchers[] = {
    "sh",        "bash",        "dash",      "ash",       "busybox", "tini", "tini-static",
    "dumb-init", "docker-init", "catatonit", "s6-svscan", "runc",    "crun",
};

static json_t *read_json(const char *path)
{
    AUTO_BUFFER text = {0};
    if (file_read_all(AT_FDCWD, path, MAX_DESCRIPTION_SIZE, &text) < 0 || !text.size)
        return NULL;
    return json_loadb(text.data, text.size, 0, NULL);
}

static bool take_name(const json_t *value, char out[SERVICE_NAME_SIZE])
{
    const char *name = json_string_value(value);
    service_name_clean(out, name ? text_basename(name) : "");
    return *out;
}

static bool name_from_description(const json_t *description, char out[SERVICE_NAME_SIZE])
{
    const json_t *keys = json_object_get(description, "annotations");
    if (!keys)
        keys = json_object_get(json_object_get(description, "Config"), "Labels");
    for (size_t i = 0; i < ARRAY_SIZE(naming_keys); i++) {
        if (take_name(json_object_get(keys, naming_keys[i]), out))
            return true;
    }
    return take_name(json_object_get(description, "Name"), out);
}

static bool name_from_list(const char *path, const char *id, char out[SERVICE_NAME_SIZE])
{
    CLEANUP(json_decrefp) json_t *all = read_json(path);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *container = json_array_get(all, i);
        if (text_equal(json_string_value(json_object_get(container, "id")), id))
            return take_name(json_array_get(json_object_get(container, "names"), 0), out);
    }
    return false;
}

// Podman has a folder for each storage driver. Containers that go when they stop, as with --rm and
// Quadlet, are in volatile-containers.json, which a transient store keeps below /run.
static bool name_from_podman(const char *root, const char *id, char out[SERVICE_NAME_SIZE])
{
    AUTO_FREE char *pattern = xasprintf(
        "%s/{var/lib,run}/containers/storage/*-containers/{,volatile-}containers.json", root);
    CLEANUP(globfree) glob_t lists = {0};
    glob(pattern, GLOB_BRACE, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        if (name_from_list(lists.gl_pathv[i], id, out))
            return true;
    }
    return false;
}

bool container_name_find(const char *root, const char *container_id, char out[SERVICE_NAME_SIZE])
{
    for (size_t i = 0; i < ARRAY_SIZE(descriptions); i++) {
        AUTO_FREE char *path = xasprintf("%s%s%s%s", root, descriptions[i].before, container_id,
                                         descriptions[i].after);
        CLEANUP(json_decrefp) json_t *description = read_json(path);
        if (description && name_from_description(description, out))
            return true;
    }
    return name_from_podman(root, container_id, out);
}

static bool is_launcher(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
        if (text_equal(name, launchers[i]))
            return true;
    }
    // runc runs itself from a copy in memory.
    return text_after(name, "memfd:runc");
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
