#include "process/file_finder.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/log.h"
#include "process/mapped_file.h"
#include "process/vdso.h"

// Sampling waits for this once for each file system that hangs.
#define OPEN_TIMEOUT SECOND
#define RETRY_DELAY (5 * SECOND)
#define NAMESPACE_SLOTS 256

struct file_finder {
    const struct process_table *processes;
    struct errand_runner *errands;
    struct object_cache *objects;
    // For each mount namespace, a process through which a file was opened.
    pid_t members[NAMESPACE_SLOTS];
    uint64_t timeouts;
    bool said_timeout;
};

struct opening {
    struct mapped_file_request request;
    enum backing_kind kind;
    struct stat status;
    struct open_file *file;
    char path[];
};

struct file_finder *file_finder_new(const struct process_table *processes,
                                    struct errand_runner *errands)
{
    struct file_finder *finder = NEW(struct file_finder);
    finder->processes = processes;
    finder->errands = errands;
    finder->objects = object_cache_new();
    return finder;
}

void file_finder_free(struct file_finder *finder)
{
    object_cache_free(finder->objects);
    free(finder);
}

struct object_cache *file_finder_objects(const struct file_finder *finder)
{
    return finder->objects;
}

uint64_t file_finder_timeouts(const struct file_finder *finder)
{
    return finder->timeouts;
}

static void open_now(void *data)
{
    struct opening *opening = data;
    if (opening->kind == BACKING_VDSO)
        opening->file = vdso_open(opening->request.thread, &opening->request.mapping);
    else
        opening->file = open_file_new(mapped_file_open(&opening->request, &opening->status));
    if (opening->file && opening->kind != BACKING_VDSO)
        opening->file->root = open_foreign_root(opening->request.thread);
}

static void copy_now(void *data)
{
    struct opening *opening = data;
    struct open_file *copy = open_file_copy(opening->file);
    if (copy) {
        open_file_unref(opening->file);
        opening->file = copy;
    }
}

static void free_opening(void *data)
{
    open_file_unref(((struct opening *)data)->file);
    free(data);
}

static bool run_in_time(struct file_finder *finder, void (*run)(void *), struct opening *opening,
                        const struct backing *backing)
{
    struct errand errand = {.run = run,
                            .discard = free_opening,
                            .data = opening,
                            .resource = backing->device,
                            .timeout = OPEN_TIMEOUT};
    if (errand_run(finder->errands, &errand))
        return true;
    finder->timeouts++;
    log_once(&finder->said_timeout, "%s did not open in time; going on without it", backing->path);
    return false;
}

static uint64_t wall_time_of(uint64_t monotonic)
{
    uint64_t age = clock_monotonic() - monotonic;
    return clock_realtime() - age;
}

static struct opening *plan_opening(const struct file_finder *finder, const struct process *process,
                                    const struct mapping *mapping, uint64_t now)
{
    const struct backing *backing = mapping->backing;
    const struct process *parent = process_table_find(finder->processes, process->parent);
    size_t path_size = strlen(backing->path) + 1;
    struct opening *opening = xcalloc(1, sizeof(*opening) + path_size);
    opening->kind = backing->kind;
    opening->request = (struct mapped_file_request){
        .mapping = {.start = mapping->start,
                    .end = mapping->end,
                    .device = backing->device,
                    .inode = backing->inode,
                    .path = memcpy(opening->path, backing->path, path_size)},
        .thread = process->thread,
        .neighbours = {process->parent, parent ? parent->parent : 0,
                       finder->members[process->mount_namespace % NAMESPACE_SLOTS]},
        .mapped_at = wall_time_of(mapping->mapped_at),
        .in_use_at = wall_time_of(now),
    };
    return opening;
}

static struct object *open_anew(struct file_finder *finder, const struct process *process,
                                const struct mapping *mapping, uint64_t now)
{
    struct backing *backing = mapping->backing;
    struct opening *opening = plan_opening(finder, process, mapping, now);
    uint64_t started_at = clock_monotonic();
    if (!run_in_time(finder, open_now, opening, backing))
        return NULL;
    if (!opening->file) {
        free(opening);
        return NULL;
    }
    struct object_identity identity = {opening->status.st_dev, opening->status.st_ino,
                                       opening->file->stamp};
    if (backing->kind == BACKING_VDSO)
        identity.stamp = vdso_stamp(opening->file);
    // Where stat gives other numbers than the mapping, those may name several files (btrfs).
    bool is_unique = identity.device == backing->device && identity.inode == backing->inode;
    backing->latest = identity;
    backing->confirmed_at = is_unique ? started_at : 0;
    backing->is_linked = opening->status.st_nlink > 0;
    finder->members[process->mount_namespace % NAMESPACE_SLOTS] = process->pid;

    const struct object *known = object_cache_find(finder->objects, &identity);
    if (!(known && known->file) && object_cache_wants_copy(finder->objects, &identity.stamp) &&
        !run_in_time(finder, copy_now, opening, backing))
        return NULL;
    struct object *object = object_cache_add(finder->objects, &identity, opening->file, now);
    free(opening);
    return object;
}

// Asks only the kernel's cache, so it cannot hang.
static bool is_unchanged(const struct object *object)
{
    struct statx status;
    return !object->file->is_copy &&
           statx(object->file->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_CTIME, &status) ==
               0 &&
           status.stx_ctime.tv_sec * SECOND + status.stx_ctime.tv_nsec ==
               object->identity.stamp.changed;
}

// The open object that another process had behind the same mapping, if it is this one's too.
static struct object *find_shared(const struct file_finder *finder, const struct mapping *mapping)
{
    struct backing *backing = mapping->backing;
    struct object *object =
        backing->confirmed_at ? object_cache_find(finder->objects, &backing->latest) : NULL;
    if (!object || !object->file || backing->kind != BACKING_FILE ||
        object->identity.stamp.changed > wall_time_of(mapping->mapped_at))
        return NULL;
    uint64_t now = clock_monotonic();
    if (backing->confirmed_at < mapping->mapped_at && is_unchanged(object))
        backing->confirmed_at = now;
    return backing->confirmed_at >= mapping->mapped_at ? object : NULL;
}

struct object *file_finder_open(struct file_finder *finder, const struct process *process,
                                struct mapping *mapping, uint64_t now)
{
    enum backing_kind kind = mapping->backing->kind;
    if ((!mapping->object || !mapping->object->file) && now >= mapping->retry_at &&
        (kind == BACKING_FILE || kind == BACKING_VDSO)) {
        struct object *found = find_shared(finder, mapping);
        if (!found)
            found = open_anew(finder, process, mapping, now);
        if (found)
            mapping_set_object(mapping, found);
        else
            mapping->retry_at = now + RETRY_DELAY;
    }
    if (mapping->object)
        mapping->object->last_used = now;
    return mapping->object;
}
