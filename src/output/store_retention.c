#include "output/store_private.h"

#include <sys/statvfs.h>

// How many bytes must go for both the store's size and the free space to be within their limits.
static uint64_t excess_bytes(const struct store *store, struct store_limits limits)
{
    uint64_t size = 0, lacking = 0;
    VEC_FOREACH (entry, &store->entries)
        size += entry->size;
    // A file system without a size, such as ramfs, reports no blocks at all.
    struct statvfs disk;
    if (statvfs(store->directory, &disk) == 0 && disk.f_blocks)
        lacking = limits.min_free - MIN(limits.min_free, (uint64_t)disk.f_bavail * disk.f_frsize);
    return MAX(lacking, size - MIN(size, limits.max_size));
}

void store_prune(struct store *store, struct store_limits limits, uint64_t now)
{
    LOCK_SCOPE(&store->mutex);
    uint64_t excess = excess_bytes(store, limits), newest[STORE_KIND_COUNT] = {0};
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
            store->stats.expired++;
            store->stats.expired_waiting += entry->waiting;
        } else {
            store->entries.items[kept++] = *entry;
        }
    }
    store->entries.count = kept;
}
