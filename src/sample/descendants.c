#include "sample/descendants.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/units.h"
#include "base/vec.h"
#include "sample_record.h"

// A look finds more only if a process forked in the instant between being seen and being added.
#define MAX_LOOKS 16

struct kin {
    pid_t pid, parent;
};
typedef VEC(struct kin) kin_list;

static int compare_parents(const void *a, const void *b)
{
    return COMPARE(((const struct kin *)a)->parent, ((const struct kin *)b)->parent);
}

// 0 if the process is gone, or its parent is outside the PID namespace.
static pid_t parent_of(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/stat", pid, pid);
    AUTO_BUFFER text = {0};
    const char *name_end =
        file_read_all(AT_FDCWD, path, 4 * KIB, &text) ? NULL : strrchr(text.data, ')');
    return name_end && strlen(name_end) > strlen(") S ")
               ? strtol(name_end + strlen(") S "), NULL, 10)
               : 0;
}

// Sorted by parent. Sampling profd's own waits and calls would make more of them.
static int list_outsiders(const uint64_t *set, kin_list *outsiders, struct error *error)
{
    CLEANUP(closedirp) DIR *processes = opendir("/proc");
    if (!processes)
        return error_sys(error, errno, "cannot look for descendants in /proc");
    pid_t own = getpid();
    for (const struct dirent *entry; (entry = readdir(processes));) {
        uint64_t pid;
        if (parse_number(entry->d_name, 1, PID_LIMIT - 1, &pid, NULL) == 0 && (pid_t)pid != own &&
            !pid_set_has(set, pid))
            vec_push(outsiders, {.pid = pid, .parent = parent_of(pid)});
    }
    vec_sort(outsiders, compare_parents);
    return 0;
}

// Returns whether there were any.
static bool adopt(uint64_t *set, const kin_list *outsiders)
{
    const struct kin *all = outsiders->items;
    AUTO_VEC(pid_t) found = {0};
    VEC_FOREACH (kin, outsiders) {
        if (pid_set_has(set, kin->parent))
            vec_push(&found, kin->pid);
    }
    for (size_t next = 0; next < found.count; next++) {
        pid_t pid = found.items[next];
        pid_set_add(set, pid);
        size_t child = COUNT_LEADING(i, outsiders->count, all[i].parent < pid);
        for (; child < outsiders->count && all[child].parent == pid; child++) {
            if (!pid_set_has(set, all[child].pid))
                vec_push(&found, all[child].pid);
        }
    }
    return found.count;
}

int pid_set_add_descendants(uint64_t *set, struct error *error)
{
    for (int look = 0; look < MAX_LOOKS; look++) {
        AUTO_FREE kin_list outsiders = {0};
        int result = list_outsiders(set, &outsiders, error);
        if (result < 0 || !adopt(set, &outsiders))
            return result;
    }
    return 0;
}
