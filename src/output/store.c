#include "output/store_private.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/text.h"
#include "output/store_read.h"
#include "profile/pprof.h"

#define DIRECTORY_MODE 0750
#define FILE_MODE 0640
// People delete and restore files too, but listing them for every profile would cost too much.
#define RESCAN_PERIOD (10 * MINUTE)
// A daemon that was just killed holds its lock until the kernel has torn it down.
#define LOCK_PATIENCE SECOND

static void sync_directory(const char *parent, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        fsync(fd);
}

static int make_directories(const char *directory, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/" STORE_WAITING_SUBDIRECTORY "/", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, DIRECTORY_MODE) == 0) {
            sync_directory(path, "..");
        } else if (errno != EEXIST) {
            return error_sys(error, errno, "cannot create %s", path);
        }
    }
    return 0;
}

static bool holds_lock(const struct store *store, const char *path)
{
    struct stat held, named;
    return store->lock >= 0 && fstat(store->lock, &held) == 0 && stat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static int take_lock(struct store *store, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(error, errno, "cannot write %s", path);
    uint64_t deadline = clock_monotonic() + LOCK_PATIENCE;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_sys(error, errno, "cannot lock %s", path);
        if (clock_monotonic() > deadline)
            return error_set(error, EBUSY,
                             "another profd is using %s (stop it, or choose another dir)",
                             store->directory);
        usleep(20 * MILLISECOND / MICROSECOND);
    }
    closep(&store->lock);
    store->lock = TAKE_FD(fd);
    return 0;
}

static void sweep_temporary_files(const struct store *store, const char *subdirectory)
{
    AUTO_FREE char *path = xasprintf("%s/%s", store->directory, subdirectory);
    CLEANUP(closedirp) DIR *listing = opendir(path);
    for (const struct dirent *file; listing && (file = readdir(listing));) {
        if (text_after(file->d_name, OUTPUT_FILE_TEMPORARY_PREFIX))
            unlinkat(dirfd(listing), file->d_name, 0);
    }
}

int store_unlink(struct store *store, const struct store_entry *entry)
{
    AUTO_FREE char *path = store_entry_path(store->directory, entry);
    if (unlink(path) < 0 && errno != ENOENT)
        return -errno;
    u64map_remove(&store->unmergeable, entry->first);
    u64map_remove(&store->unmovable, entry->first);
    return 0;
}

void store_drop_covered(struct store *store)
{
    AUTO_FREE store_entries covered = {0};
    store_entries_sort(&store->entries, &covered);
    VEC_FOREACH (entry, &covered)
        store->stats.merged += store_unlink(store, entry) == 0;
}

static int rescan(struct store *store, struct error *error)
{
    LOCK_SCOPE(&store->mutex);
    store->entries.count = 0;
    int result = store_scan(store->directory, &store->entries, error);
    store->last_scan = result < 0 ? 0 : clock_monotonic();
    store_drop_covered(store);
    VEC_FOREACH (entry, &store->entries)
        store->next_serial = MAX(store->next_serial, entry->last + 1);
    return result;
}

// Also mends a store that was deleted or moved from under the daemon.
static int prepare(struct store *store, struct error *error)
{
    AUTO_FREE char *lock = xasprintf("%s/" STORE_SUBDIRECTORY "/lock", store->directory);
    bool is_locked = holds_lock(store, lock);
    if (is_locked && store->last_scan && clock_monotonic() - store->last_scan < RESCAN_PERIOD)
        return 0;
    int result = make_directories(store->directory, error);
    if (result == 0 && !is_locked)
        result = take_lock(store, lock, error);
    if (result < 0)
        return result;
    sweep_temporary_files(store, STORE_SUBDIRECTORY);
    sweep_temporary_files(store, STORE_WAITING_SUBDIRECTORY);
    return rescan(store, error);
}

struct store *store_open(const char *directory, struct error *error)
{
    CLEANUP(store_freep) struct store *store = NEW(struct store);
    *store = (struct store){.directory = xstrdup(directory),
                            .lock = -1,
                            .next_serial = 1,
                            .mutex = PTHREAD_MUTEX_INITIALIZER};
    return prepare(store, error) < 0 ? NULL : TAKE_PTR(store);
}

void store_free(struct store *store)
{
    closep(&store->lock);
    vec_free(&store->entries);
    u64map_free(&store->unmergeable);
    u64map_free(&store->unmovable);
    free(store->directory);
    free(store);
}

int store_write(struct store *store, struct store_entry *entry, const struct profile *profile,
                struct error *error)
{
    AUTO_FREE char *path = store_entry_path(store->directory, entry);
    CLEANUP(output_file_freep) struct output_file *file = output_file_open(path, FILE_MODE, error);
    if (!file)
        return error && error->code ? -error->code : -EIO;
    int fd = output_file_fd(file), result = pprof_write(profile, fd, error);
    if (result < 0) {
        error_wrap(error, "%s", store->directory);
        return result;
    }
    struct stat status;
    if (fstat(fd, &status) == 0)
        entry->size = MAX(status.st_size, status.st_blocks * S_BLKSIZE);
    return output_file_commit(file, error);
}

int store_add(struct store *store, enum store_kind kind, const struct profile *profile,
              bool wait_for_upload, struct error *error)
{
    int result = prepare(store, error);
    // Both ends are rounded the same way, so that profiles that meet have names that meet.
    uint64_t start = MAX(profile->time_nanos, 0), end = start + MAX(profile->duration_nanos, 0);
    struct store_entry entry = {.kind = kind,
                                .start = start / MILLISECOND * MILLISECOND,
                                .duration = (end / MILLISECOND - start / MILLISECOND) * MILLISECOND,
                                .first = store->next_serial,
                                .last = store->next_serial,
                                .waiting = wait_for_upload};
    if (result == 0)
        result = store_write(store, &entry, profile, error);

    LOCK_SCOPE(&store->mutex);
    if (result < 0) {
        store->stats.write_failures++;
        if (result == -ENOENT)
            store->last_scan = 0;
        return result;
    }
    store->next_serial++;
    store->stats.written++;
    vec_push(&store->entries, entry);
    return 0;
}

const char *store_directory(const struct store *store)
{
    return store->directory;
}

static bool waits(const struct store *store, const struct store_entry *entry)
{
    return entry->waiting && !u64map_get(&store->unmovable, entry->first);
}

struct store_stats store_stats(struct store *store)
{
    LOCK_SCOPE(&store->mutex);
    struct store_stats stats = store->stats;
    VEC_FOREACH (entry, &store->entries) {
        stats.files++;
        stats.bytes += entry->size;
        if (!waits(store, entry))
            continue;
        stats.waiting_bytes += entry->size;
        if (!stats.waiting_files++)
            stats.oldest_waiting = entry->start;
    }
    return stats;
}

void store_list_waiting(struct store *store, store_entries *out)
{
    LOCK_SCOPE(&store->mutex);
    out->count = 0;
    VEC_FOREACH (entry, &store->entries) {
        if (waits(store, entry))
            vec_push(out, *entry);
    }
}

static int move_out_of_waiting(struct store *store, uint64_t serial, struct error *error)
{
    LOCK_SCOPE(&store->mutex);
    for (size_t i = store->entries.count; i-- > 0;) {
        struct store_entry *entry = &store->entries.items[i], settled = *entry;
        if (entry->first != serial || !entry->waiting)
            continue;
        settled.waiting = false;
        AUTO_FREE char *from = store_entry_path(store->directory, entry);
        AUTO_FREE char *to = store_entry_path(store->directory, &settled);
        if (rename(from, to) == 0) {
            *entry = settled;
        } else if (errno == ENOENT) {
            vec_splice(&store->entries, i, 1, NULL, 0);
        } else {
            int result = error_sys(error, errno, "cannot move %s", from);
            u64map_put(&store->unmovable, serial, store);
            return result;
        }
        break;
    }
    return 0;
}

int store_settle(struct store *store, const struct store_entry *entry, struct error *error)
{
    int result = move_out_of_waiting(store, entry->first, error);
    if (result == 0)
        sync_directory(store->directory, STORE_SUBDIRECTORY);
    return result;
}
