#include "object/object.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/u64map.h"

// Of those that no process maps.
#define MAX_UNUSED_OBJECTS 4096
// Most files that are run just after they were written come from a build, and never run again.
#define FRESH_EVICTION_DELAY (2 * MINUTE)
#define EVICTION_PERIOD (10 * SECOND)
// With those that a batch of samples holds, this stays under the usual limit of 1024 descriptors.
#define MIN_OPEN_FILES 384
// A higher limit is used, as opening a file anew costs more than all else about a sample. A file
// may take two descriptors, a daemon may have two caches, and batches hold on to what those let go.
#define DESCRIPTORS_PER_FILE 8
#define MAX_OPEN_FILES 8192
// A compiler that has just exited is about to run again.
#define UNUSED_CLOSE_DELAY (2 * SECOND)
// No record tells of munmap, so a file that seems to be mapped may not be.
#define IDLE_CLOSE_DELAY (30 * SECOND)
// Files that were sampled this lately are checked for changes, once those have come to rest.
#define WATCH_TIME (2 * SECOND)
#define REST_TIME (200 * MILLISECOND)
// Each check is a system call, so past this many for a sweep the files take turns.
#define CHECKS_PER_SWEEP 256

// An edit-build-run loop overwrites its program in place, before the last samples have been named.
#define FRESH_FILE_AGE (5 * MINUTE)
#define MAX_COPY_SIZE (2 * MIB)
#define MAX_COPIED_BYTES (4 * MIB)

struct object_cache {
    struct u64map objects; // by the hash of the identity
    VEC(struct object *) open;
    uint64_t last_id, next_eviction;
    size_t max_open, copied_bytes;
    size_t sweeps, watched; // in the last sweep
};

static uint64_t hash_identity(const struct object_identity *identity)
{
    return XXH3_64bits_withSeed(identity, sizeof(*identity), (uintptr_t)hash_identity);
}

static void close_object(struct object_cache *cache, size_t index)
{
    struct object *object = cache->open.items[index];
    if (object->file->is_copy)
        cache->copied_bytes -= object->file->stamp.size;
    open_file_unref(TAKE_PTR(object->file));
    vec_splice(&cache->open, index, 1, NULL, 0);
}

struct object_cache *object_cache_new(void)
{
    struct object_cache *cache = NEW(struct object_cache);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    cache->max_open =
        MAX(MIN(limit.rlim_cur / DESCRIPTORS_PER_FILE, MAX_OPEN_FILES), MIN_OPEN_FILES);
    return cache;
}

static void free_object(struct object *object)
{
    free(object->runtime);
    free(object);
}

void object_cache_free(struct object_cache *cache)
{
    while (cache->open.count)
        close_object(cache, cache->open.count - 1);
    U64MAP_FOREACH (slot, &cache->objects)
        free_object(slot->value);
    u64map_free(&cache->objects);
    vec_free(&cache->open);
    free(cache);
}

struct object *object_cache_find(const struct object_cache *cache,
                                 const struct object_identity *identity)
{
    return u64map_get(&cache->objects, hash_identity(identity));
}

static int compare_last_used(const void *a, const void *b)
{
    return COMPARE((*(struct object *const *)a)->last_used,
                   (*(struct object *const *)b)->last_used);
}

// Closes an eighth at once, so that sorting is rare.
static void close_least_recent(struct object_cache *cache)
{
    vec_sort(&cache->open, compare_last_used);
    for (size_t i = cache->open.count / 8; i-- > 0;)
        close_object(cache, i);
}

struct object *object_cache_add(struct object_cache *cache, const struct object_identity *identity,
                                struct open_file *file, uint64_t now)
{
    struct object *object = object_cache_find(cache, identity);
    if (!object) {
        object = NEW(struct object);
        *object = (struct object){.id = ++cache->last_id, .identity = *identity};
        u64map_put(&cache->objects, hash_identity(identity), object);
    }
    object->last_used = now;
    if (object->file) {
        open_file_unref(file);
        return object;
    }
    if (cache->open.count >= cache->max_open)
        close_least_recent(cache);
    object->file = file;
    // A worker would have nothing to say of it.
    if (!file->is_elf)
        object->has_facts = object->was_examined = true;
    object->was_fresh = file_stamp_is_fresh(&identity->stamp);
    cache->copied_bytes += file->is_copy ? file->stamp.size : 0;
    vec_push(&cache->open, object);
    return object;
}

uint64_t object_cache_take_id(struct object_cache *cache)
{
    return ++cache->last_id;
}

bool file_stamp_is_fresh(const struct file_stamp *stamp)
{
    return clock_realtime() - stamp->changed < FRESH_FILE_AGE;
}

bool object_cache_wants_copy(const struct object_cache *cache, const struct file_stamp *stamp,
                             size_t pending)
{
    return file_stamp_is_fresh(stamp) && stamp->size <= MAX_COPY_SIZE &&
           cache->copied_bytes + pending + stamp->size <= MAX_COPIED_BYTES;
}

static void evict_unused(struct object_cache *cache, uint64_t now, object_ids *evicted)
{
    AUTO_VEC(struct object *) unused = {0};
    U64MAP_FOREACH (slot, &cache->objects) {
        struct object *object = slot->value;
        if (!object->users && !object->file)
            vec_push(&unused, object);
    }
    size_t excess = unused.count > MAX_UNUSED_OBJECTS ? unused.count - MAX_UNUSED_OBJECTS / 2 : 0;
    if (excess)
        vec_sort(&unused, compare_last_used);
    for (size_t i = 0; i < unused.count; i++) {
        struct object *object = unused.items[i];
        if (i < excess || (object->was_fresh && object->last_used + FRESH_EVICTION_DELAY < now)) {
            vec_push(evicted, object->id);
            free_object(u64map_remove(&cache->objects, hash_identity(&object->identity)));
        }
    }
    cache->next_eviction = now + EVICTION_PERIOD;
}

// The workers refuse such a file, if only `touch` was run on it; opened anew, it is another object.
// Asks only the kernel's cache, so it cannot hang.
static bool was_modified(const struct object *object)
{
    struct statx status;
    if (object->file->is_copy || (object->has_facts && !object->facts.machine) ||
        statx(object->file->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MTIME | STATX_CTIME,
              &status) < 0)
        return false;
    uint64_t modified = status.stx_mtime.tv_sec * SECOND + status.stx_mtime.tv_nsec;
    uint64_t changed = status.stx_ctime.tv_sec * SECOND + status.stx_ctime.tv_nsec;
    return modified != object->file->stamp.modified && clock_realtime() - changed > REST_TIME;
}

void object_cache_sweep(struct object_cache *cache, uint64_t now, object_ids *evicted)
{
    size_t turns = 1 + cache->watched / CHECKS_PER_SWEEP;
    cache->watched = 0;
    cache->sweeps++;
    for (size_t i = cache->open.count; i-- > 0;) {
        const struct object *object = cache->open.items[i];
        bool is_watched = object->last_used + WATCH_TIME > now;
        bool is_due = object->ask_again_at || (object->id + cache->sweeps) % turns == 0;
        cache->watched += is_watched;
        if (object->last_used + (object->users ? IDLE_CLOSE_DELAY : UNUSED_CLOSE_DELAY) < now ||
            (is_watched && is_due && was_modified(object)))
            close_object(cache, i);
    }
    if (cache->objects.count > MAX_UNUSED_OBJECTS || now >= cache->next_eviction)
        evict_unused(cache, now, evicted);
}

size_t object_cache_count(const struct object_cache *cache)
{
    return cache->objects.count;
}

size_t object_cache_open_count(const struct object_cache *cache)
{
    return cache->open.count;
}
