#include "process/labeler.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/u64map.h"
#include "process/conmon.h"
#include "process/container_name.h"

// Past this many cgroups all are forgotten; the live ones come back at one lookup each.
#define MAX_GROUPS 2048
// Label sets that no process or batch has any more are kept up to this number, for the next run.
#define MAX_SPARE_SETS 256
#define MAX_MEMBERSHIP_SIZE (64 * KIB)
// Too short for a PID and a set of cgroups to come round again.
#define ELDER_LIFETIME (2 * SECOND)
#define FILEID_KERNFS 0xfe
#define CGROUP_MOUNTS "/sys/fs/cgroup"

struct group {
    char *path;
    char *directory;
    struct cgroup_facts facts;
    label_list labels;
    bool is_unnamed_container;
};

struct labeler {
    char *root;
    char *v2_mount;
    bool has_v1;
    struct intern paths; // the ids index `groups`
    VEC(struct group *) groups;
    struct u64map by_cgroup_id;
    struct u64map by_mount_namespace; // of cgroup v1 containers, for processes that are gone
    struct u64map by_elder;
    uint64_t elders_expire_at;
    struct u64map sets; // struct process_labels, by their hash
    size_t sets_in_use; // at the last count
    struct errand_runner *errands;
    char program_name[SERVICE_NAME_SIZE];
};

struct labeler *labeler_new_at(const char *root)
{
    struct labeler *labeler = NEW(struct labeler);
    AUTO_FREE char *marker = xasprintf("%s" CGROUP_MOUNTS "/cgroup.controllers", root);
    labeler->root = xstrdup(root);
    labeler->errands = errand_runner_new(NULL);
    labeler->has_v1 = access(marker, F_OK) < 0;
    labeler->v2_mount = xasprintf("%s" CGROUP_MOUNTS "%s", root, labeler->has_v1 ? "/unified" : "");
    return labeler;
}

struct labeler *labeler_new(void)
{
    return labeler_new_at("");
}

static void forget_groups(struct labeler *labeler)
{
    VEC_FOREACH (group, &labeler->groups) {
        free((*group)->path);
        free((*group)->directory);
        label_list_free(&(*group)->labels);
        free(*group);
    }
    vec_free(&labeler->groups);
    intern_free(&labeler->paths);
    u64map_free(&labeler->by_elder);
    u64map_free(&labeler->by_cgroup_id);
    u64map_free(&labeler->by_mount_namespace);
}

void labeler_free(struct labeler *labeler)
{
    if (!labeler)
        return;
    forget_groups(labeler);
    U64MAP_FOREACH (slot, &labeler->sets)
        process_labels_unref(slot->value);
    u64map_free(&labeler->sets);
    errand_runner_free(labeler->errands);
    free(labeler->v2_mount);
    free(labeler->root);
    free(labeler);
}

static struct group *group_at(struct labeler *labeler, const char *mount, const char *path)
{
    uint32_t id = intern_add(&labeler->paths, path, strlen(path));
    if (id == labeler->groups.count) {
        struct group *group = NEW(struct group);
        group->path = xstrdup(path);
        group->directory = xasprintf("%s%s", mount, path);
        group->facts = cgroup_path_parse(path);
        cgroup_path_label(path, &group->labels);
        group->is_unnamed_container = *group->facts.container_id &&
                                      !container_name_find(labeler->root, group->facts.container_id,
                                                           group->facts.service_name);
        vec_push(&labeler->groups, group);
    }
    return labeler->groups.items[id];
}

// A cgroup's id is its file handle, which finds it even when the process has gone or moved.
static struct group *open_by_id(struct labeler *labeler, uint64_t id)
{
    AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof(*handle) + sizeof(id));
    handle->handle_bytes = sizeof(id);
    handle->handle_type = FILEID_KERNFS;
    memcpy(handle->f_handle, &id, sizeof(id));
    AUTO_CLOSE int mount = open(labeler->v2_mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = mount < 0 ? -1 : open_by_handle_at(mount, handle, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    char directory[PATH_MAX] = "";
    if (readlink(link, directory, sizeof(directory) - 1) < 0)
        return NULL;
    const char *path = text_after(directory, labeler->v2_mount);
    return path ? group_at(labeler, labeler->v2_mount, *path ? path : "/") : NULL;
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

// Each line reads "NUMBER:CONTROLLERS:PATH", and cgroup v2 has no controllers.
static struct group *read_membership(struct labeler *labeler, pid_t pid)
{
    AUTO_FREE char *file = xasprintf("%s/proc/%d/cgroup", labeler->root, pid);
    AUTO_BUFFER text = {0};
    if (file_read_all(AT_FDCWD, file, MAX_MEMBERSHIP_SIZE, &text) < 0)
        return NULL;
    const char *best_controllers = NULL, *best_path = NULL;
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
    if (!best_path)
        return NULL;
    AUTO_FREE char *v1_mount = xasprintf("%s" CGROUP_MOUNTS "/%s", labeler->root, best_controllers);
    return group_at(labeler, *best_controllers ? v1_mount : labeler->v2_mount, best_path);
}

static struct group *find_in_v2(struct labeler *labeler, const struct label_subject *subject)
{
    struct group *group = u64map_get(&labeler->by_cgroup_id, subject->cgroup_id);
    if (group)
        return group;
    group = open_by_id(labeler, subject->cgroup_id);
    if (!group) {
        // The process may have moved since, and then its path says nothing about this id.
        struct stat status;
        group = read_membership(labeler, subject->pid);
        if (!group || stat(group->directory, &status) < 0 || status.st_ino != subject->cgroup_id)
            return group;
    }
    u64map_put(&labeler->by_cgroup_id, subject->cgroup_id, group);
    return group;
}

// One reading serves all the short processes that descend from a lasting one.
static struct group *ask_elder(struct labeler *labeler, const struct label_subject *subject)
{
    if (!subject->cgroup_elder || subject->cgroup_elder == subject->pid)
        return NULL;
    if (clock_monotonic() > labeler->elders_expire_at) {
        u64map_free(&labeler->by_elder);
        labeler->elders_expire_at = clock_monotonic() + ELDER_LIFETIME;
    }
    uint64_t key = (uint64_t)subject->cgroup_set << 32 | (uint32_t)subject->cgroup_elder;
    struct group *group = u64map_get(&labeler->by_elder, key);
    if (!group && (group = read_membership(labeler, subject->cgroup_elder)))
        u64map_put(&labeler->by_elder, key, group);
    return group;
}

// A sample carries no id of a v1 cgroup, so only a live process can tell.
static struct group *find_in_v1(struct labeler *labeler, const struct label_subject *subject)
{
    struct group *group = ask_elder(labeler, subject) ?: read_membership(labeler, subject->pid);
    // A process that is exiting reads as being in the root of every v1 hierarchy.
    if (!group || text_equal(group->path, "/"))
        group = u64map_get(&labeler->by_mount_namespace, subject->mount_namespace);
    else if (*group->facts.container_id)
        u64map_put(&labeler->by_mount_namespace, subject->mount_namespace, group);
    else // the kernel reuses a namespace's number
        u64map_remove(&labeler->by_mount_namespace, subject->mount_namespace);
    return group ? group : find_in_v2(labeler, subject);
}

// Tried for each process, since the first may come before the container's main program does.
static void name_container(struct labeler *labeler, struct group *group)
{
    char name[SERVICE_NAME_SIZE];
    struct cgroup_facts *facts = &group->facts;
    struct cgroup_members members = cgroup_first_members(group->directory);
    if (members.count && strstr(group->path, "libpod-") &&
        conmon_container_name(labeler->errands, labeler->root, members.pids[0], facts->container_id,
                              name))
        group->is_unnamed_container = false;
    else if (!container_main_program(labeler->root, &members, name))
        return;
    text_copy(facts->service_name, SERVICE_NAME_SIZE, name);
}

static const char *name_program(char name[SERVICE_NAME_SIZE], const struct label_subject *subject)
{
    AUTO_FREE char *program = xstrdup(*subject->exe ? text_basename(subject->exe) : subject->comm);
    if (text_ends_with(program, " (deleted)"))
        program[strlen(program) - strlen(" (deleted)")] = '\0';
    service_name_clean(name, program);
    // Where a hash is all the name that there is, its start has to do.
    if (!*name)
        text_copy(name, MIN(strspn(program, HEX_DIGITS), MIN_HASH_LENGTH) + 1, program);
    return *name ? name : OTHER_SERVICE;
}

static const char *name_service(struct labeler *labeler, struct group *group,
                                const struct label_subject *subject)
{
    if (subject->is_kernel_thread)
        return KERNEL_SERVICE;
    if (group && group->is_unnamed_container)
        name_container(labeler, group);
    if (group && *group->facts.service_name)
        return group->facts.service_name;
    return name_program(labeler->program_name, subject);
}

static bool drop_if_spare(void *value, UNUSED void *context)
{
    struct process_labels *labels = value;
    bool is_spare = labels->references == 1;
    if (is_spare)
        process_labels_unref(labels);
    return is_spare;
}

// Takes the reference, and returns one to the equal set that came first.
static struct process_labels *share(struct labeler *labeler, struct process_labels *labels)
{
    struct process_labels *known = u64map_get(&labeler->sets, labels->hash);
    if (known) {
        process_labels_unref(labels);
        return process_labels_ref(known);
    }
    if (labeler->sets.count >= labeler->sets_in_use + MAX_SPARE_SETS) {
        u64map_filter(&labeler->sets, drop_if_spare, NULL);
        labeler->sets_in_use = labeler->sets.count;
    }
    u64map_put(&labeler->sets, labels->hash, labels);
    return process_labels_ref(labels);
}

uint64_t labeler_describe(struct labeler *labeler, const struct label_subject *subject,
                          struct process_labels **labels)
{
    if (MAX(labeler->groups.count,
            MAX(labeler->by_cgroup_id.count, labeler->by_mount_namespace.count)) >= MAX_GROUPS)
        forget_groups(labeler);
    struct group *group = (labeler->has_v1 ? find_in_v1 : find_in_v2)(labeler, subject);
    label_list list = {0};
    label_list_set(&list, SERVICE_LABEL, name_service(labeler, group, subject));
    label_list_set(&list, "exe", subject->exe);
    for (size_t i = 0; group && i < group->labels.count; i++)
        label_list_set(&list, group->labels.items[i].key, group->labels.items[i].value);
    bool is_unit = group && (*group->facts.service_name || *group->facts.container_id);
    *labels = share(labeler, process_labels_new(&list, is_unit));
    return 0;
}
