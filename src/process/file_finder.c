#include "process/file_finder.h"

#include <assert.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/log.h"
#include "process/mapped_file.h"
#include "process/vdso.h"

#define OPEN_TIMEOUT SECOND
#define RETRY_DELAY (5 * SECOND)
#define NAMESPACE_SLOTS 256
// It has the host's mounts, which a service's own namespace may lack.
#define INIT_PID 1

struct file_finder {
    const struct process_table *processes;
    struct errand_runner *errands;
    struct object_cache *objects;
    // For each mount namespace, the oldest process that is known to be in it.
    pid_t members[NAMESPACE_SLOTS];
    // By mapping, or by backing where the result is likely to serve other processes.
    struct u64map requests;
    size_t copying_bytes;
    uint64_t timeouts;
    bool said_timeout;
};

// The finder's side of an opening. It holds the space, so that the mapping stays where it is.
struct request {
    struct file_finder *finder;
    struct process *process;
    struct address_space *space;
    struct mapping *mapping;
    uint64_t key, ticket;
    uint64_t sample_time, started_at;
    struct object_identity identity; // once it is open
};

// The errand's side.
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
    if (!finder)
        return;
    assert(!finder->requests.count);
    u64map_free(&finder->requests);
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
                       finder->members[process->mount_namespace % NAMESPACE_SLOTS], INIT_PID},
        .mapped_at = wall_time_of(mapping->mapped_at),
        .in_use_at = wall_time_of(now),
    };
    return opening;
}

static void start(struct request *request, struct opening *opening, void (*run)(void *),
                  void (*done)(void *, void *))
{
    request->ticket = errand_start(request->finder->errands,
                                   &(struct errand){.run = run,
                                                    .discard = free_opening,
                                                    .data = opening,
                                                    .done = done,
                                                    .context = request,
                                                    .resource = request->mapping->backing->device,
                                                    .account = request->process->cgroup_id,
                                                    .member = request->process->pid,
                                                    .timeout = OPEN_TIMEOUT});
    request->process->opening = request->ticket;
}

static void settle(struct mapping *mapping, struct object *object, uint64_t now)
{
    if (object)
        mapping_set_object(mapping, object);
    else
        mapping->retry_at = now + RETRY_DELAY;
}

// `opening` is NULL if it took too long.
static void finish(struct request *request, struct opening *opening)
{
    struct file_finder *finder = request->finder;
    struct mapping *mapping = request->mapping;
    struct object *object = NULL;
    if (!opening && !errand_runner_is_closed(finder->errands)) {
        finder->timeouts++;
        log_once(&finder->said_timeout, "%s did not open in time; going on without it",
                 mapping->backing->path);
    } else if (opening && opening->file) {
        object = object_cache_add(finder->objects, &request->identity, opening->file,
                                  request->started_at);
    }
    mapping->backing->is_unshared = !object || !mapping->backing->confirmed_at;
    settle(mapping, object, request->sample_time);
    // The process may have mapped more since, and so have a copy of this mapping.
    struct mapping *copy = address_space_find(request->process->space, mapping->start);
    if (copy && copy != mapping && copy->backing == mapping->backing &&
        copy->mapped_at == mapping->mapped_at)
        settle(copy, object, request->sample_time);
    u64map_remove(&finder->requests, request->key);
    request->process->opening = 0;
    address_space_unref(request->space);
    process_unref(request->process);
    free(request);
    free(opening);
}

static void take_copy(void *context, void *opening)
{
    struct request *request = context;
    request->finder->copying_bytes -= request->identity.stamp.size;
    finish(request, opening);
}

// An old process is likely to outlast the short ones whose files will be sought through it.
static void note_member(struct file_finder *finder, const struct process *process)
{
    pid_t *slot = &finder->members[process->mount_namespace % NAMESPACE_SLOTS];
    const struct process *member = process_table_find(finder->processes, *slot);
    if (!member || member->may_have_exited || member->began_at > process->began_at ||
        member->mount_namespace != process->mount_namespace)
        *slot = process->pid;
}

static void take_opened(void *context, void *data)
{
    struct request *request = context;
    struct opening *opening = data;
    if (!opening || !opening->file) {
        finish(request, opening);
        return;
    }
    struct file_finder *finder = request->finder;
    struct backing *backing = request->mapping->backing;
    struct object_identity *identity = &request->identity;
    *identity = (struct object_identity){
        .device = opening->status.st_dev,
        .inode = opening->status.st_ino,
        .stamp = backing->kind == BACKING_VDSO ? vdso_stamp(opening->file) : opening->file->stamp};
    // Where stat gives other numbers than the mapping, those may name several files (btrfs).
    bool is_unique = identity->device == backing->device && identity->inode == backing->inode;
    backing->latest = *identity;
    backing->confirmed_at = is_unique ? request->started_at : 0;
    backing->is_linked = opening->status.st_nlink > 0;
    note_member(finder, request->process);

    const struct object *known = object_cache_find(finder->objects, identity);
    if ((known && known->file) || !opening->file->is_elf ||
        !object_cache_wants_copy(finder->objects, &identity->stamp, finder->copying_bytes)) {
        finish(request, opening);
        return;
    }
    finder->copying_bytes += identity->stamp.size;
    start(request, opening, copy_now, take_copy);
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

bool file_finder_is_settled(struct file_finder *finder, struct mapping *mapping, uint64_t now)
{
    enum backing_kind kind = mapping->backing->kind;
    if ((!mapping->object || !mapping->object->file) && now >= mapping->retry_at &&
        (kind == BACKING_FILE || kind == BACKING_VDSO)) {
        struct object *found = find_shared(finder, mapping);
        if (!found)
            return false;
        mapping_set_object(mapping, found);
    }
    if (mapping->object)
        mapping->object->last_used = MAX(mapping->object->last_used, now);
    return true;
}

uint64_t file_finder_request(struct file_finder *finder, struct process *process,
                             struct address_space *space, struct mapping *mapping, uint64_t now)
{
    struct backing *backing = mapping->backing;
    uint64_t key = backing->is_unshared ? (uintptr_t)mapping : (uintptr_t)backing;
    struct request *request = u64map_get(&finder->requests, key);
    if (request)
        return request->ticket;
    // Each request holds a state of its mappings, and outlasts a sample that could not wait for it.
    if (process->opening)
        return process->opening;
    request = NEW(struct request);
    *request = (struct request){.finder = finder,
                                .process = process_ref(process),
                                .space = address_space_share(space),
                                .mapping = mapping,
                                .key = key,
                                .sample_time = now,
                                .started_at = clock_monotonic()};
    u64map_put(&finder->requests, key, request);
    start(request, plan_opening(finder, process, mapping, now), open_now, take_opened);
    return request->ticket;
}
