#include "sample/cgroup_filter.h"

#include <bpf/bpf.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "sample_record.h"

struct listed_cgroup {
    char *path;
    uint32_t verdict;
    uint64_t id; // in the map, or 0
};

struct cgroup_filter {
    VEC(struct listed_cgroup) cgroups;
};

static bool is_cgroup_v2(const char *path)
{
    struct statfs system;
    struct stat status;
    return statfs(path, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC &&
           stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *cgroup_v2_root(void)
{
    static const char *const roots[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        if (is_cgroup_v2(roots[i]))
            return roots[i];
    }
    return NULL;
}

static char *locate(const char *name, bool may_be_missing, struct error *error)
{
    const char *root = cgroup_v2_root();
    if (is_cgroup_v2(name))
        return xstrdup(name);
    if (!root) {
        error_set(error, ENOTSUP, "cannot select the cgroup %s: cgroup v2 is not mounted", name);
        error_cure(error, "mount it, or boot with systemd.unified_cgroup_hierarchy=1");
        return NULL;
    }
    AUTO_FREE char *path = text_after(name, "/sys/fs/cgroup")
                               ? xstrdup(name)
                               : xasprintf("%s/%s", root, name + strspn(name, "/"));
    if (*name && is_cgroup_v2(path))
        return TAKE_PTR(path);
    if (may_be_missing && text_after(path, root) && access(path, F_OK) < 0) {
        log_message("the cgroup %s does not exist yet; watching for it", path);
        return TAKE_PTR(path);
    }
    error_set(error, ENOENT, "%s is not a cgroup v2 directory", name);
    error_cure(error, "name a directory below %s", root);
    return NULL;
}

static int add_all(struct cgroup_filter *filter, const string_list *names, uint32_t verdict,
                   bool may_be_missing, struct error *error)
{
    VEC_FOREACH (name, names) {
        if (filter->cgroups.count == MAX_FILTERED_CGROUPS)
            return error_set(error, E2BIG, "more than %d cgroups are listed (name their parents)",
                             MAX_FILTERED_CGROUPS);
        char *path = locate(*name, may_be_missing, error);
        if (!path)
            return -ENOENT;
        vec_push(&filter->cgroups, {.path = path, .verdict = verdict});
    }
    return 0;
}

struct cgroup_filter *cgroup_filter_new(const string_list *included, const string_list *excluded,
                                        bool may_be_missing, struct error *error)
{
    struct cgroup_filter *filter = NEW(struct cgroup_filter);
    if (add_all(filter, included, CGROUP_INCLUDED, may_be_missing, error) < 0 ||
        add_all(filter, excluded, CGROUP_EXCLUDED, may_be_missing, error) < 0) {
        cgroup_filter_free(filter);
        return NULL;
    }
    return filter;
}

void cgroup_filter_free(struct cgroup_filter *filter)
{
    VEC_FOREACH (cgroup, &filter->cgroups)
        free(cgroup->path);
    vec_free(&filter->cgroups);
    free(filter);
}

void cgroup_filter_update(struct cgroup_filter *filter, int map_fd)
{
    VEC_FOREACH (cgroup, &filter->cgroups) {
        // A cgroup's id is the inode number of its directory.
        struct stat status;
        if (stat(cgroup->path, &status) < 0 || status.st_ino == cgroup->id)
            continue;
        bpf_map_delete_elem(map_fd, &cgroup->id);
        cgroup->id = status.st_ino;
        bpf_map_update_elem(map_fd, &cgroup->id, &cgroup->verdict, BPF_ANY);
    }
}
