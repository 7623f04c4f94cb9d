#include "output/store_private.h"

#include <sys/statvfs.h>

static uint64_t bytes_over_size(const struct store *store, uint64_t max_size)
{
    uint64_t size = 0;
    VEC_FOREACH (entry, &store->entries)
        size += entry->size;
    return size - MIN(size, max_size);
}

static uint64_t bytes_lacking(const struct store *store, uint64_t min_free)
{
    // A file system without a size, such as ramfs, reports no blocks at all.
    struct statvfs disk;
    if (statvfs(store->directory, &disk) < 0 || !disk.f_blocks)
        return 0;
    return min_free - MIN(min_free, (uint64_t)disk.f_bavail * disk.f_frsize);
}

enum store_shortage store_prune(struct store *store, struct store_limits limits, uint64_t now)
{
    LOCK_SCOPE(&store->mutex);
    uint64_t over = bytes_over_size(store, limits.max_size);
    uint64_t lacking = bytes_lacking(store, limits.min_free);
    uint64_t excess = MAX(over, lacking), newest[STORE_KIND_COUNT] = {0};
    enum store_shortage shortage = STORE_HAS_ROOM;
    VEC_FOREACH (entry, &store->entries)
        newest[entry->kind] = entry->first;

    // The order is that of writing, so a file dated in the future still goes in its turn.
    size_t kept = 0;
    VEC_FOREACH (entry, &store->entries) {
        uint64_t end = entry->start + entry->duration;
        bool is_too_old = now > end && now - end > limits.max_age;
        bool must_go = is_too_old || (excess && entry->first != newest[entry->kind]);
        if (must_go && store_unlink(store, entry) == 0) {
            excess -= MIN(excess, entry->size);
            if (!is_too_old)
                shortage = over >= lacking ? STORE_AT_MAX_SIZE : STORE_AT_MIN_FREE;
            store->stats.expired++;
            store->stats.expired_waiting += entry->waiting;
        } else {
            store->entries.items[kept++] = *entry;
        }
    }
    store->entries.count = kept;
    return shortage;
}
