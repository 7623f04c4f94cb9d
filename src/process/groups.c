#include "process/groups.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/u64map.h"
#include "process/conmon.h"
#include "process/container_name.h"

// Past this many cgroups all are forgotten; the live ones come back at one lookup each.
#define MAX_GROUPS 2048
// Too short for a PID and a set of cgroups to come round again.
#define RECENT_LIFETIME (2 * SECOND)
// Further processes wait for one of these to end.
#define MAX_SEARCHES 256
// Each errand is a few small reads.
#define ERRAND_TIMEOUT SECOND
#define HURRY_TIME MINUTE

struct groups {
    struct errand_runner *errands;
    struct cgroup_mounts mounts;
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

struct naming {
    char *root, *directory;
    char container_id[CONTAINER_ID_LENGTH + 1];
    bool reads_files, asks_conmon;

    char name[SERVICE_NAME_SIZE]; // or ""
    bool is_its_own;              // not just that of its main program
};

struct groups *groups_new(struct errand_runner *errands, const char *root)
{
    struct groups *groups = NEW(struct groups);
    groups->errands = errands;
    groups->mounts = cgroup_mounts_at(xstrdup(root));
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
        group->facts = cgroup_path_parse(place->path);
        cgroup_path_label(place->path, &group->labels);
        group->is_unnamed_container = *group->facts.container_id;
        group->place = *place;
        *place = (struct membership){0};
        vec_push(&groups->all, group);
    }
    return groups->all.items[id];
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
        u64map_put(&groups->by_cgroup_id, search->cgroup_id, group_at(groups, &search->of_id));
    u64map_put(&groups->recent,
               search->has_v1 && search->holds_for_elder ? claim->key : claim->own_key,
               group_at(groups, &search->of_process));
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

static void run_naming(void *data)
{
    struct naming *naming = data;
    naming->is_its_own = naming->reads_files &&
                         container_name_find(naming->root, naming->container_id, naming->name);
    if (naming->is_its_own)
        return;
    struct cgroup_members members = cgroup_first_members(naming->directory);
    naming->is_its_own =
        naming->asks_conmon && members.count &&
        conmon_container_name(naming->root, members.pids[0], naming->container_id, naming->name);
    if (!naming->is_its_own)
        container_main_program(naming->root, &members, naming->name);
}

static void free_naming(void *data)
{
    struct naming *naming = data;
    free(naming->root);
    free(naming->directory);
    free(naming);
}

static void end_naming(void *context, void *data)
{
    AUTO_FREE struct claim *claim = context;
    AUTO_FREE char *path = claim->path;
    struct naming *naming = data;
    uint32_t id = intern_find(&claim->groups->paths, path, strlen(path));
    struct group *group = id == INTERN_NONE ? NULL : claim->groups->all.items[id];
    if (group && group->naming_ticket == claim->ticket) {
        group->naming_ticket = 0;
        if (naming) {
            group->has_read_files |= naming->reads_files;
            group->is_unnamed_container = !naming->is_its_own;
        } else {
            group->named_at = MAX(group->named_at, clock_monotonic());
            group->hurried_until = group->named_at + HURRY_TIME;
        }
        if (naming && *naming->name)
            text_copy(group->facts.service_name, SERVICE_NAME_SIZE, naming->name);
    }
    if (naming)
        free_naming(naming);
}

// Tried for each new process, since the first may come before the container's main program does.
static uint64_t name_container(struct groups *groups, struct group *group,
                               const struct label_subject *subject)
{
    if (group->naming_ticket || (group->named_at && subject->time <= group->named_at))
        return group->naming_ticket;
    group->named_at = MAX(subject->time, clock_monotonic());
    bool is_hurried = group->named_at < group->hurried_until;
    group->hurried_until = is_hurried ? group->hurried_until : 0;

    struct claim *claim = NEW(struct claim);
    *claim = (struct claim){.groups = groups, .path = xstrdup(group->place.path)};
    struct naming *naming = NEW(struct naming);
    *naming = (struct naming){.root = xstrdup(groups->mounts.root),
                              .directory = xstrdup(group->place.directory),
                              .reads_files = !is_hurried && !group->has_read_files,
                              .asks_conmon = !is_hurried && strstr(group->place.path, "libpod-")};
    text_copy(naming->container_id, sizeof(naming->container_id), group->facts.container_id);
    // A quick look is another resource, so that it is not held up by the one that hung.
    struct errand errand = {.run = run_naming,
                            .discard = free_naming,
                            .data = naming,
                            .done = end_naming,
                            .context = claim,
                            .resource = (uintptr_t)group + is_hurried,
                            .account = (uintptr_t)group,
                            .timeout = ERRAND_TIMEOUT};
    return group->naming_ticket = claim->ticket = errand_start(groups->errands, &errand);
}

// `seen` is what a search found for the process, if anything.
static struct group *choose_in_v1(struct groups *groups, const struct label_subject *subject,
                                  struct group *seen)
{
    if (!seen || says_little(&seen->place))
        return u64map_get(&groups->by_mount_namespace, subject->mount_namespace)
                   ?: u64map_get(&groups->by_cgroup_id, subject->cgroup_id);
    if (*seen->facts.container_id)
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
    if (!ticket && group->is_unnamed_container && !subject->is_kernel_thread)
        ticket = name_container(groups, group, subject);
    bool has_failed = seen == &groups->unanswered || group->hurried_until;
    return (struct group_answer){
        .group = group, .ticket = ticket, .is_final = !ticket && !has_failed};
}
