#include "process/groups.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/u64map.h"
#include "process/cgroup_path.h"
#include "process/container_naming.h"

// Past this many cgroups all are forgotten; the live ones come back at one lookup each.
#define MAX_GROUPS 2048
// Too short for a PID and a set of cgroups to come round again.
#define RECENT_LIFETIME (2 * SECOND)
// Further processes wait for one of these to end.
#define MAX_SEARCHES 256
// Each errand is a few small reads.
#define ERRAND_TIMEOUT SECOND
#define HURRY_TIME MINUTE
// A runtime describes a container before it runs, but the kubelet links its log only afterwards.
// Reads count only after a while, or a pod that forks fast would use them up too soon.
#define MAX_POD_READS 4
#define FREE_READING_TIME (2 * SECOND)

struct groups {
    struct errand_runner *errands;
    struct cgroup_mounts mounts;
    char *node;
    uint32_t host_mount_namespace;
    struct intern paths; // the ids index `all`
    VEC(struct group *) all;
    struct group nowhere, unanswered; // for a process that has gone, and an errand that failed
    struct u64map by_cgroup_id;
    struct u64map by_mount_namespace; // of cgroup v1 containers, for processes that are gone
    struct u64map recent;             // by recent_key()
    uint64_t recent_until;
    struct u64map searches; // under way
};

// What the inbox's thread keeps of an errand.
struct claim {
    struct groups *groups;
    uint64_t ticket;
    uint64_t key, own_key; // of a search
    char *path;            // of a container
};

struct search {
    char *root;
    bool has_v1, wants_id;
    pid_t pid, elder;
    uint64_t cgroup_id;

    struct membership of_process, of_id;
    bool holds_for_elder;
};

struct groups *groups_new(struct errand_runner *errands, const char *root, const char *node)
{
    struct groups *groups = NEW(struct groups);
    groups->errands = errands;
    groups->mounts = cgroup_mounts_at(xstrdup(root));
    groups->node = xstrdup(node);
    AUTO_FREE char *of_init = xasprintf("%s/proc/1/ns/mnt", root);
    struct stat status;
    groups->host_mount_namespace = stat(of_init, &status) == 0 ? status.st_ino : 0;
    return groups;
}

static void forget_all(struct groups *groups)
{
    VEC_FOREACH (group, &groups->all) {
        membership_free(&(*group)->place);
        label_list_free(&(*group)->labels);
        free(*group);
    }
    vec_free(&groups->all);
    intern_free(&groups->paths);
    u64map_free(&groups->recent);
    u64map_free(&groups->by_cgroup_id);
    u64map_free(&groups->by_mount_namespace);
}

void groups_free(struct groups *groups)
{
    forget_all(groups);
    u64map_free(&groups->searches);
    free((char *)groups->mounts.root);
    free(groups->node);
    free(groups);
}

static void forget_the_stale(struct groups *groups)
{
    if (MAX(groups->all.count, MAX(groups->by_cgroup_id.count, groups->by_mount_namespace.count)) >=
        MAX_GROUPS)
        forget_all(groups);
    uint64_t now = clock_monotonic();
    if (now > groups->recent_until) {
        u64map_free(&groups->recent);
        groups->recent_until = now + RECENT_LIFETIME;
    }
}

// For a process that is in the subject's cgroups.
static uint64_t recent_key(const struct groups *groups, const struct label_subject *subject,
                           pid_t pid)
{
    uint64_t cgroups = groups->mounts.has_v1 ? subject->cgroup_set : subject->cgroup_id;
    return cgroups << 32 | (uint32_t)pid;
}

// A process that is exiting reads as being in the root of every v1 hierarchy.
static bool says_little(const struct membership *membership)
{
    return !membership->path || text_equal(membership->path, "/");
}

// A sample carries no id of a v1 cgroup, so only a live process can tell. Reading its elder serves
// all the short processes that descend from a lasting one.
static void run_search(void *data)
{
    struct search *search = data;
    struct cgroup_mounts mounts = {.root = search->root, .has_v1 = search->has_v1};
    if (search->wants_id)
        search->of_id = membership_of_id(mounts, search->cgroup_id);
    if (!search->has_v1 && search->of_id.path)
        return;
    if (search->elder != search->pid)
        search->of_process = membership_of_process(mounts, search->elder);
    search->holds_for_elder = search->of_process.path;
    if (says_little(&search->of_process)) {
        membership_free(&search->of_process);
        search->of_process = membership_of_process(mounts, search->pid);
        search->holds_for_elder |= !says_little(&search->of_process);
    }
    // The process may have moved since, and then its path says nothing about this id.
    if (search->wants_id && !search->of_id.path &&
        membership_has_id(&search->of_process, search->cgroup_id))
        search->of_id = (struct membership){.path = xstrdup(search->of_process.path),
                                            .directory = xstrdup(search->of_process.directory)};
}

static void free_search(void *data)
{
    struct search *search = data;
    membership_free(&search->of_process);
    membership_free(&search->of_id);
    free(search->root);
    free(search);
}

// May take the strings of `place`.
static struct group *group_at(struct groups *groups, struct membership *place)
{
    if (!place->path)
        return &groups->nowhere;
    uint32_t id = intern_add(&groups->paths, place->path, strlen(place->path));
    if (id == groups->all.count) {
        struct group *group = NEW(struct group);
        cgroup_path_label(place->path, &group->labels);
        bool is_pod = label_list_find(&group->labels, POD_UID_LABEL);
        group->is_container = label_list_find(&group->labels, CONTAINER_ID_LABEL);
        group->is_unnamed = is_pod || group->is_container;
        group->reads_left = is_pod ? MAX_POD_READS : 1;
        group->reads_count_from = is_pod ? clock_monotonic() + FREE_READING_TIME : 0;
        group->place = *place;
        *place = (struct membership){0};
        vec_push(&groups->all, group);
    }
    return groups->all.items[id];
}

static void end_naming(void *context, void *data)
{
    AUTO_FREE struct claim *claim = context;
    AUTO_FREE char *path = claim->path;
    struct container_naming *naming = data;
    uint32_t id = intern_find(&claim->groups->paths, path, strlen(path));
    struct group *group = id == INTERN_NONE ? NULL : claim->groups->all.items[id];
    if (group && group->naming_ticket == claim->ticket) {
        group->naming_ticket = 0;
        if (naming) {
            group->reads_left -= naming->reads_files && group->named_at >= group->reads_count_from;
            group->is_unnamed = !naming->is_complete;
            label_list_add(&group->labels, &naming->labels);
        } else {
            group->named_at = MAX(group->named_at, clock_monotonic());
            group->hurried_until = group->named_at + HURRY_TIME;
        }
    }
    container_naming_free(naming);
}

// Tried for each new process, since the first may come before the container's main program does.
static uint64_t name_container(struct groups *groups, struct group *group, uint64_t time)
{
    if (!group->is_unnamed || group->naming_ticket || (group->named_at && time <= group->named_at))
        return group->naming_ticket;
    group->named_at = MAX(time, clock_monotonic());
    bool is_hurried = group->named_at < group->hurried_until;
    group->hurried_until = is_hurried ? group->hurried_until : 0;

    struct claim *claim = NEW(struct claim);
    *claim = (struct claim){.groups = groups, .path = xstrdup(group->place.path)};
    struct container_naming *naming = NEW(struct container_naming);
    *naming = (struct container_naming){.root = xstrdup(groups->mounts.root),
                                        .node = xstrdup(groups->node),
                                        .directory = xstrdup(group->place.directory),
                                        .reads_files = !is_hurried && group->reads_left,
                                        .may_ask_conmon = !is_hurried};
    label_list_add(&naming->labels, &group->labels);
    // A quick look is another resource, so that it is not held up by the one that hung.
    struct errand errand = {.run = container_naming_run,
                            .discard = container_naming_free,
                            .data = naming,
                            .done = end_naming,
                            .context = claim,
                            .resource = (uintptr_t)group + is_hurried,
                            .account = (uintptr_t)group,
                            .timeout = ERRAND_TIMEOUT};
    return group->naming_ticket = claim->ticket = errand_start(groups->errands, &errand);
}

// A container is named at once, since its runtime's files go when it ends.
static struct group *found_group(struct groups *groups, struct membership *place)
{
    struct group *group = group_at(groups, place);
    name_container(groups, group, 0);
    return group;
}

static void end_search(void *context, void *data)
{
    AUTO_FREE struct claim *claim = context;
    struct groups *groups = claim->groups;
    struct search *search = data;
    u64map_remove(&groups->searches, claim->key);
    forget_the_stale(groups);
    if (!search) {
        u64map_put(&groups->recent, claim->own_key, &groups->unanswered);
        return;
    }
    if (search->of_id.path)
        u64map_put(&groups->by_cgroup_id, search->cgroup_id, found_group(groups, &search->of_id));
    u64map_put(&groups->recent,
               search->has_v1 && search->holds_for_elder ? claim->key : claim->own_key,
               found_group(groups, &search->of_process));
    free_search(search);
}

static pid_t elder_of(const struct groups *groups, const struct label_subject *subject)
{
    return groups->mounts.has_v1 && subject->cgroup_elder ? subject->cgroup_elder : subject->pid;
}

static uint64_t start_search(struct groups *groups, const struct label_subject *subject)
{
    pid_t elder = elder_of(groups, subject);
    uint64_t key = groups->mounts.has_v1 ? recent_key(groups, subject, elder) : subject->cgroup_id;
    struct claim *claim = u64map_get(&groups->searches, key);
    if (!claim && groups->searches.count >= MAX_SEARCHES)
        claim = u64map_next(&groups->searches, NULL)->value;
    if (claim)
        return claim->ticket;

    claim = NEW(struct claim);
    *claim = (struct claim){
        .groups = groups, .key = key, .own_key = recent_key(groups, subject, subject->pid)};
    struct search *search = NEW(struct search);
    *search = (struct search){.root = xstrdup(groups->mounts.root),
                              .has_v1 = groups->mounts.has_v1,
                              .wants_id = !u64map_get(&groups->by_cgroup_id, subject->cgroup_id),
                              .pid = subject->pid,
                              .elder = elder,
                              .cgroup_id = subject->cgroup_id};
    // All searches wait for the same lock, so they are one account's.
    struct errand errand = {.run = run_search,
                            .discard = free_search,
                            .data = search,
                            .done = end_search,
                            .context = claim,
                            .resource = (uintptr_t)groups,
                            .account = (uintptr_t)groups,
                            .timeout = ERRAND_TIMEOUT};
    u64map_put(&groups->searches, key, claim);
    return claim->ticket = errand_start(groups->errands, &errand);
}

// At the end of its exit, a process has no mount namespace.
static bool has_own_mounts(const struct groups *groups, const struct label_subject *subject)
{
    return subject->mount_namespace && subject->mount_namespace != groups->host_mount_namespace;
}

// `seen` is what a search found for the process, if anything.
static struct group *choose_in_v1(struct groups *groups, const struct label_subject *subject,
                                  struct group *seen)
{
    if (!seen || says_little(&seen->place))
        return u64map_get(&groups->by_mount_namespace, subject->mount_namespace)
                   ?: u64map_get(&groups->by_cgroup_id, subject->cgroup_id);
    // A runtime enters a container's cgroup before it leaves the host's mounts.
    if (seen->is_container && has_own_mounts(groups, subject))
        u64map_put(&groups->by_mount_namespace, subject->mount_namespace, seen);
    else // the kernel reuses a namespace's number
        u64map_remove(&groups->by_mount_namespace, subject->mount_namespace);
    return seen;
}

struct group_answer groups_find(struct groups *groups, const struct label_subject *subject)
{
    forget_the_stale(groups);
    struct group *group = NULL;
    if (!groups->mounts.has_v1)
        group = u64map_get(&groups->by_cgroup_id, subject->cgroup_id);
    struct group *seen = group;
    if (!seen)
        seen = u64map_get(&groups->recent, recent_key(groups, subject, elder_of(groups, subject)));
    if (!seen)
        seen = u64map_get(&groups->recent, recent_key(groups, subject, subject->pid));
    if (groups->mounts.has_v1)
        group = choose_in_v1(groups, subject, seen);
    group = group ?: seen ?: &groups->nowhere;

    uint64_t ticket = seen ? 0 : start_search(groups, subject);
    if (!ticket && !subject->is_kernel_thread)
        ticket = name_container(groups, group, subject->time);
    bool may_improve = seen == &groups->unanswered || group->hurried_until ||
                       (group->is_unnamed && group->reads_left);
    // A container's process that has ended seems to be in the root.
    bool is_in_doubt =
        groups->mounts.has_v1 && says_little(&group->place) && has_own_mounts(groups, subject);
    return (struct group_answer){.group = group,
                                 .ticket = ticket,
                                 .is_final = !ticket && !may_improve,
                                 .is_placed = group->place.path && !is_in_doubt};
}
