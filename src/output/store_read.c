#include "output/store_read.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "profile/pprof.h"
#include "profile/slice.h"

// Each attempt that fails means that the daemon merged this very hour meanwhile.
#define MAX_ATTEMPTS 100
// Intervals do not start on the minute, so a merged file reaches up to one of them past its step:
// a sixth of the finest. Those seconds must not bring a whole hour into the range that follows.
#define GRAZED_PART 5
#define MAX_GRAZED_TIME MINUTE

int store_scan_place(const char *directory, enum store_place place, store_entries *out)
{
    AUTO_FREE char *path = store_place_path(directory, place);
    CLEANUP(closedirp) DIR *listing = opendir(path);
    if (!listing)
        return place != STORE_SETTLED && errno == ENOENT ? 0 : -errno;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct store_entry entry;
        struct stat status;
        if (!store_entry_parse(file->d_name, &entry) ||
            fstatat(dirfd(listing), file->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        entry.size = MAX(status.st_size, status.st_blocks * S_BLKSIZE);
        entry.place = place;
        vec_push(out, entry);
    }
    return 0;
}

int store_scan(const char *directory, store_entries *out, struct error *error)
{
    // Files only ever move out of waiting/, so in this order none is missed.
    int result = store_scan_place(directory, STORE_WAITING, out);
    if (result == 0)
        result = store_scan_place(directory, STORE_SETTLED, out);
    if (result == -ENOENT || result == -ENOTDIR)
        return error_set(
            error, ENOENT,
            "%s holds no stored profiles (give the dir of profd run, which has " STORE_SUBDIRECTORY
            "/ in it)",
            directory);
    if (result < 0)
        error_sys(error, -result, "cannot read the profiles in %s", directory);
    if (result == -EACCES)
        error_cure(error, "run as root, or join the group that owns them");
    return result;
}

static int compare_starts(const void *left, const void *right)
{
    const struct store_entry *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->first, b->first);
}

static bool overlaps(const struct store_entry *entry, struct store_query query)
{
    return entry->kind == query.kind && entry->start + MAX(entry->duration, 1) > query.since &&
           query.since < query.until && entry->start < query.until &&
           (!query.serial || (entry->first <= query.serial && query.serial <= entry->last));
}

static bool overlaps_well(const struct store_entry *entry, struct store_query query)
{
    uint64_t shorter = MIN(entry->duration, query.until - query.since);
    return overlaps(entry, query) &&
           MIN(entry->start + entry->duration, query.until) - MAX(entry->start, query.since) >=
               MIN(shorter / GRAZED_PART, MAX_GRAZED_TIME);
}

// Only its contents tell, as older versions wrote none.
static bool may_be_cut(const struct store_entry *entry, struct store_query query)
{
    return !query.cuts_nothing && !entry->step && !KINDS[entry->kind].has_levels &&
           entry->kind != KIND_OOM;
}

// Settles the query's end, and whether it skips what grazes it.
static int list(const char *directory, struct store_query *settled, store_entries *out,
                struct error *error)
{
    struct store_query query = *settled;
    // One pass can miss both a merged file and its parts; the next then sees the merged one.
    for (int pass = 0; pass < 2; pass++) {
        int result = store_scan(directory, out, error);
        if (result < 0)
            return result;
    }
    store_entries_sort(out, NULL);
    // "The last hour" must not take in what was written while the clock was ahead.
    query.until = query.until ?: query.since ? MAX(clock_realtime(), query.since) : UINT64_MAX;
    VEC_FOREACH (entry, out)
        query.skips_grazing |= overlaps_well(entry, query);
    size_t kept = 0;
    VEC_FOREACH (entry, out) {
        bool is_strict = query.skips_grazing && !may_be_cut(entry, query);
        if ((is_strict ? overlaps_well : overlaps)(entry, query))
            out->items[kept++] = *entry;
    }
    out->count = kept;
    vec_sort(out, compare_starts);
    *settled = query;
    return 0;
}

int store_list(const char *directory, struct store_query query, store_entries *out,
               struct error *error)
{
    query.cuts_nothing = true;
    return list(directory, &query, out, error);
}

// A mapping keeps a file's contents when it is deleted, and takes no descriptor.
struct held_file {
    struct store_entry entry;
    void *bytes;
    size_t size;
    int problem; // why it cannot be read, or 0
};
typedef VEC(struct held_file) held_files;

static void release(held_files *files)
{
    VEC_FOREACH (file, files) {
        if (file->size)
            munmap(file->bytes, file->size);
    }
    vec_free(files);
}

static int hold(const char *directory, struct store_entry entry, held_files *files,
                struct error *error)
{
    AUTO_FREE char *path = store_entry_path(directory, &entry);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT && entry.place == STORE_WAITING)
        return hold(directory, store_entry_in(entry, STORE_SETTLED), files, error);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_sys(error, errno, "cannot read %s", path);
    void *bytes = status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (bytes == MAP_FAILED)
        return error_sys(error, errno, "cannot read %s", path);
    vec_push(files, (struct held_file){entry, bytes, status.st_size, 0});
    return 0;
}

// No merge crosses the hour, so each hour can be taken hold of, or tried again, by itself.
static int hold_next_hour(const char *directory, const store_entries *entries, uint64_t from,
                          held_files *files, struct error *error)
{
    VEC_FOREACH (entry, entries) {
        if (entry->start < from)
            continue;
        if (files->count && entry->start / HOUR != files->items[0].entry.start / HOUR)
            break;
        int result = hold(directory, *entry, files, error);
        // Such as a bad sector, or a file that root left in the service's store.
        if (result == -EACCES || result == -EIO)
            vec_push(files, (struct held_file){*entry, .problem = -result});
        else if (result < 0)
            return result;
    }
    return 0;
}

static struct profile *decode(const struct held_file *file, struct error *error)
{
    if (!file->problem)
        return pprof_decode(file->bytes, file->size, error);
    error_set(error, file->problem, "%s", strerror(file->problem));
    return NULL;
}

// A name's times are rounded down, and a range that ends at one has all on its side of it.
static void cut_to_range(struct profile *profile, const struct store_entry *entry,
                         struct store_query query)
{
    int64_t start = profile->time_nanos, from = INT64_MIN, to = SLICE_NO_END;
    if (query.since > entry->start)
        from = (int64_t)MIN(query.since, INT64_MAX) - start;
    if (query.until < entry->start + entry->duration)
        to = (int64_t)MIN(query.until, INT64_MAX) - start;
    if (from != INT64_MIN || to != SLICE_NO_END)
        profile_cut(profile, from, to);
}

// Gives 1 if the file was visited, 0 if it was passed over, or the visitor's error.
static int visit_file(const char *directory, const struct held_file *file, struct store_query query,
                      store_visitor *visit, void *context, struct error *error)
{
    struct error damage;
    CLEANUP(profile_freep) struct profile *profile = decode(file, &damage);
    if (!profile) {
        AUTO_FREE char *path = store_entry_path(directory, &file->entry);
        log_message("skipping %s: %s", path, damage.text);
        return 0;
    }
    if (profile->has_moments && may_be_cut(&file->entry, query))
        cut_to_range(profile, &file->entry, query);
    else if (query.skips_grazing && !overlaps_well(&file->entry, query))
        return 0;
    int result = visit(profile, &file->entry, context, error);
    return result < 0 ? result : 1;
}

static int read_all(const char *directory, struct store_query query, store_visitor *visit,
                    void *context, struct error *error)
{
    AUTO_FREE store_entries entries = {0};
    int visited = 0, attempts = 0, result = list(directory, &query, &entries, error);
    for (uint64_t from = 0; result >= 0;) {
        CLEANUP(release) held_files files = {0};
        result = hold_next_hour(directory, &entries, from, &files, error);
        if (result == -ENOENT && ++attempts < MAX_ATTEMPTS) {
            entries.count = 0;
            result = list(directory, &query, &entries, error);
            continue;
        }
        if (result < 0 || !files.count)
            break;
        attempts = 0;
        from = (files.items[0].entry.start / HOUR + 1) * HOUR;
        for (size_t i = 0; i < files.count && result >= 0; i++) {
            result = visit_file(directory, &files.items[i], query, visit, context, error);
            visited += result > 0;
        }
    }
    return result < 0 ? result : visited;
}

// Turns the files of a range into those that can tell the level at its start, the best first.
static int choose_for_start(const char *directory, store_entries *entries, struct error *error)
{
    struct store_entry first = entries->items[0];
    entries->count--;
    AUTO_FREE store_entries all = {0};
    int result = store_list(directory, (struct store_query){.kind = first.kind}, &all, error);
    size_t earlier = COUNT_LEADING(i, all.count, compare_starts(&all.items[i], &first) < 0);
    if (result < 0 || !earlier)
        return result;
    const struct store_entry *before = &all.items[earlier - 1];
    if (!entries->count || before->start + before->duration + first.duration >= first.start)
        vec_splice(entries, 0, 0, before, 1);
    return 0;
}

int store_read(const char *directory, struct store_query query, store_visitor *visit, void *context,
               struct error *error)
{
    if (query.choice == STORE_ALL_FILES)
        return read_all(directory, query, visit, context, error);
    AUTO_FREE store_entries entries = {0};
    int result = store_list(directory, query, &entries, error);
    bool is_start = query.choice == STORE_LEVEL_AT_START;
    if (result == 0 && is_start && entries.count)
        result = choose_for_start(directory, &entries, error);
    for (size_t i = 0; i < entries.count && result == 0; i++) {
        const struct store_entry *entry = &entries.items[is_start ? i : entries.count - 1 - i];
        struct store_query one = {.kind = entry->kind,
                                  .since = entry->start,
                                  .until = entry->start + MAX(entry->duration, 1),
                                  .serial = entry->last};
        result = read_all(directory, one, visit, context, error);
    }
    return result;
}
