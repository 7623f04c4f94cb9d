#include "output/store_private.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/text.h"
#include "output/store_folder.h"
#include "output/store_read.h"
#include "profile/pprof.h"

// People delete and restore files too, but listing them for every profile would cost too much.
#define RESCAN_PERIOD (10 * MINUTE)
// A daemon that was just killed holds its lock until the kernel has torn it down.
#define LOCK_PATIENCE SECOND

void store_sync_place(const struct store *store, enum store_place place)
{
    AUTO_FREE char *path = store_place_path(store->directory, place);
    store_folder_sync(path);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool holds_lock(const struct store *store, const char *path)
{
    struct stat held, named;
    return store->lock >= 0 && fstat(store->lock, &held) == 0 && stat(path, &named) == 0 &&
           is_same_file(&held, &named);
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

static void sweep_temporary_files(const struct store *store, enum store_place place)
{
    AUTO_FREE char *path = store_place_path(store->directory, place);
    CLEANUP(closedirp) DIR *listing = opendir(path);
    // profd upload --refused writes there too, under this lock.
    if (!listing || (place == STORE_REFUSED && flock(dirfd(listing), LOCK_EX | LOCK_NB) < 0))
        return;
    for (const struct dirent *file; (file = readdir(listing));) {
        if (text_after(file->d_name, OUTPUT_FILE_TEMPORARY_PREFIX))
            unlinkat(dirfd(listing), file->d_name, 0);
    }
}

static int unlink_in(const struct store *store, const struct store_entry *entry,
                     enum store_place place)
{
    struct store_entry placed = store_entry_in(*entry, place);
    AUTO_FREE char *path = store_entry_path(store->directory, &placed);
    return unlink(path) < 0 && errno != ENOENT ? -errno : 0;
}

// They are left by a crash, or by a person who deletes the backlog.
static void sweep_rests_of_nothing(const struct store *store)
{
    AUTO_FREE store_entries rests = {0};
    store_scan_place(store->directory, STORE_PARTIAL, &rests);
    VEC_FOREACH (rest, &rests) {
        struct store_entry whole = store_entry_in(*rest, STORE_WAITING);
        AUTO_FREE char *path = store_entry_path(store->directory, &whole);
        if (access(path, F_OK) < 0 && errno == ENOENT)
            unlink_in(store, rest, STORE_PARTIAL);
    }
}

int store_unlink(struct store *store, const struct store_entry *entry)
{
    int result = unlink_in(store, entry, entry->place);
    if (result < 0 || !store_is_profile(entry))
        return result;
    if (entry->place == STORE_WAITING)
        unlink_in(store, entry, STORE_PARTIAL);
    u64map_remove(&store->unmergeable, entry->first);
    u64map_remove(&store->folded_to, entry->first);
    u64map_remove(&store->unmovable, entry->first);
    return 0;
}

static void drop_covered(struct store *store)
{
    AUTO_FREE store_entries covered = {0};
    store_entries_sort(&store->entries, &covered);
    VEC_FOREACH (entry, &covered)
        store->stats.merged += store_unlink(store, entry) == 0;
}

void store_drop_covered(struct store *store)
{
    LOCK_SCOPE(&store->mutex);
    drop_covered(store);
}

static int rescan(struct store *store, struct error *error)
{
    LOCK_SCOPE(&store->mutex);
    store->entries.count = 0;
    int result = store_scan(store->directory, &store->entries, error);
    store->last_scan = result < 0 ? 0 : clock_monotonic();
    drop_covered(store);
    VEC_FOREACH (entry, &store->entries)
        store->next_serial = MAX(store->next_serial, entry->last + 1);
    return result;
}

// Whenever their folder has changed, since profd upload --refused deletes what it has sent.
static void rescan_refused(struct store *store)
{
    AUTO_FREE char *path = store_place_path(store->directory, STORE_REFUSED);
    struct stat status;
    uint64_t changed = stat(path, &status) < 0 ? 0 : clock_from_timespec(status.st_mtim);
    if (changed == store->refused_changed)
        return;
    store->refused_changed = changed;
    LOCK_SCOPE(&store->mutex);
    store->refused.count = 0;
    store_scan_place(store->directory, STORE_REFUSED, &store->refused);
    store_entries_sort(&store->refused, NULL);
    VEC_FOREACH (entry, &store->refused)
        store->next_serial = MAX(store->next_serial, entry->last + 1);
}

// Also mends a store that was deleted or moved from under the daemon.
int store_prepare(struct store *store, struct error *error)
{
    AUTO_FREE char *lock = xasprintf("%s/" STORE_SUBDIRECTORY "/lock", store->directory);
    bool is_locked = holds_lock(store, lock);
    if (is_locked && store->last_scan && clock_monotonic() - store->last_scan < RESCAN_PERIOD)
        return 0;
    int result = store_folder_make(store->directory, STORE_WAITING, error);
    if (result == 0 && !is_locked)
        result = take_lock(store, lock, error);
    if (result < 0)
        return result;
    for (int place = 0; place < STORE_PLACE_COUNT; place++)
        sweep_temporary_files(store, place);
    sweep_rests_of_nothing(store);
    store->refused_changed = UINT64_MAX;
    rescan_refused(store);
    return rescan(store, error);
}

struct store *store_open(const char *directory, struct error *error)
{
    CLEANUP(store_freep) struct store *store = NEW(struct store);
    *store = (struct store){.directory = xstrdup(directory),
                            .references = 1,
                            .changing = PTHREAD_MUTEX_INITIALIZER,
                            .lock = -1,
                            .next_serial = 1,
                            .size_before_shortage = UINT64_MAX,
                            .mutex = PTHREAD_MUTEX_INITIALIZER};
    return store_prepare(store, error) < 0 ? NULL : TAKE_PTR(store);
}

struct store *store_ref(struct store *store)
{
    store->references++;
    return store;
}

void store_free(struct store *store)
{
    if (!store || --store->references)
        return;
    closep(&store->lock);
    vec_free(&store->entries);
    vec_free(&store->refused);
    VEC_FOREACH (file, &store->unwritten)
        buffer_free(&file->bytes);
    vec_free(&store->unwritten);
    u64map_free(&store->unmergeable);
    u64map_free(&store->folded_to);
    u64map_free(&store->unmovable);
    free(store->directory);
    free(store);
}

static int write_file(const struct store *store, struct store_entry *entry,
                      const struct buffer *bytes, struct error *error)
{
    // Most stores never need the other folders.
    int result =
        store_is_profile(entry) ? 0 : store_folder_make(store->directory, entry->place, error);
    AUTO_FREE char *path = store_entry_path(store->directory, entry);
    return result ?: store_folder_write(path, bytes, &entry->size, error);
}

struct store_entry *store_find_namesake(struct store *store, const struct store_entry *entry)
{
    store_entries *list = store_list_for(store, entry);
    for (size_t i = COUNT_LEADING(at, list->count, list->items[at].first < entry->first);
         i < list->count && list->items[i].first == entry->first; i++) {
        if (store_entry_covers(entry, &list->items[i]) &&
            store_entry_covers(&list->items[i], entry))
            return &list->items[i];
    }
    return NULL;
}

int store_write(struct store *store, const struct store_entry *entry, const struct buffer *bytes,
                struct error *error)
{
    struct store_entry written = *entry;
    int result = write_file(store, &written, bytes, error);
    if (result == -ENOENT)
        store->last_scan = 0;
    if (result < 0 || entry->place == STORE_PARTIAL)
        return result;
    LOCK_SCOPE(&store->mutex);
    store_entries *list = store_list_for(store, entry);
    // Listed twice, a file would cover itself, and be deleted.
    struct store_entry *listed = store_find_namesake(store, entry);
    if (listed && listed->place == entry->place) {
        *listed = written;
        return 0;
    }
    size_t place = COUNT_LEADING(i, list->count, list->items[i].first < entry->first);
    vec_splice(list, place, 0, &written, 1);
    return 0;
}

int store_add(struct store *store, enum profile_kind kind, const struct profile *profile,
              bool wait_for_upload, struct error *error)
{
    AUTO_BUFFER bytes = {0};
    pprof_encode(profile, true, &bytes);
    LOCK_SCOPE(&store->changing);
    // A new listing may raise the serial number. If it fails, so will the flush.
    store_prepare(store, NULL);
    rescan_refused(store);
    // Both ends are rounded the same way, so that profiles that meet have names that meet.
    uint64_t start = MAX(profile->time_nanos, 0), end = start + MAX(profile->duration_nanos, 0);
    struct store_entry entry = {.kind = kind,
                                .start = start / MILLISECOND * MILLISECOND,
                                .duration = (end / MILLISECOND - start / MILLISECOND) * MILLISECOND,
                                .first = store->next_serial,
                                .last = store->next_serial,
                                .place = wait_for_upload ? STORE_WAITING : STORE_SETTLED};
    store->next_serial++;
    store_queue(store, entry, &bytes);
    int result = store_flush(store, error);
    if (result == 0) {
        store_retry_settling(store);
    } else {
        LOCK_SCOPE(&store->mutex);
        store->stats.write_failures++;
    }
    return result;
}

const char *store_directory(const struct store *store)
{
    return store->directory;
}

bool store_is_at(const struct store *store, const char *directory)
{
    struct stat ours, theirs;
    return text_equal(store->directory, directory) ||
           (stat(store->directory, &ours) == 0 && stat(directory, &theirs) == 0 &&
            is_same_file(&ours, &theirs));
}

static void count_if_waiting(const struct store *store, const struct store_entry *entry,
                             struct store_stats *stats)
{
    if (!store_waits(store, entry))
        return;
    stats->waiting_bytes += entry->size;
    if (!stats->waiting_files++)
        stats->oldest_waiting = entry->start;
}

struct store_stats store_stats(struct store *store)
{
    LOCK_SCOPE(&store->mutex);
    struct store_stats stats = store->stats;
    stats.files = store->entries.count;
    VEC_FOREACH (entry, &store->entries) {
        stats.bytes += entry->size;
        stats.kinds |= KIND_BIT(entry->kind);
        stats.newest_end = entry->start + entry->duration;
        count_if_waiting(store, entry, &stats);
    }
    stats.refused_files = store->refused.count;
    VEC_FOREACH (entry, &store->refused)
        stats.bytes += entry->size;
    VEC_FOREACH (file, &store->unwritten) {
        stats.unwritten_files += store_is_profile(&file->entry);
        stats.refused_files += file->entry.place == STORE_REFUSED;
        count_if_waiting(store, &file->entry, &stats);
    }
    return stats;
}
