// Files on their way to the disk. They stay here for as long as it is full or read-only.
#include "output/store_private.h"

#include "base/clock.h"

// A quarter of an hour of a host with 8 busy CPUs.
#define MAX_UNWRITTEN_SIZE (8 * MIB)
// Keeps the searches below short.
#define MAX_UNWRITTEN_FILES 2048
// A disk that is full for longer is no passing trouble.
#define FULL_DISK_PATIENCE (10 * MINUTE)

struct unwritten_file *store_find_unwritten(struct store *store, uint64_t serial,
                                            enum store_place place)
{
    VEC_FOREACH (file, &store->unwritten) {
        if (file->entry.first == serial && file->entry.place == place)
            return file;
    }
    return NULL;
}

void store_drop_unwritten(struct store *store, struct unwritten_file *file)
{
    if (!file)
        return;
    LOCK_SCOPE(&store->mutex);
    buffer_free(&file->bytes);
    vec_splice(&store->unwritten, file - store->unwritten.items, 1, NULL, 0);
}

void store_queue(struct store *store, struct store_entry entry, const struct buffer *bytes)
{
    store_drop_unwritten(store, store_find_unwritten(store, entry.first, entry.place));
    entry.size = bytes->size;
    // Not through buffer_append, whose spare room would go uncounted.
    struct buffer copy = {xcalloc(bytes->size + 1, 1), bytes->size, bytes->size + 1};
    if (bytes->size)
        memcpy(copy.data, bytes->data, bytes->size);
    LOCK_SCOPE(&store->mutex);
    vec_push(&store->unwritten, {.entry = entry, .bytes = copy});
}

static size_t unwritten_size(const struct store *store)
{
    size_t size = 0;
    VEC_FOREACH (file, &store->unwritten)
        size += file->bytes.size;
    return size;
}

static bool is_overfull(const struct store *store)
{
    return store->unwritten.count > MAX_UNWRITTEN_FILES ||
           (store->unwritten.count > 1 && unwritten_size(store) > MAX_UNWRITTEN_SIZE);
}

uint64_t store_unwritten_time(const struct store *store)
{
    uint64_t time = 0;
    VEC_FOREACH (file, &store->unwritten) {
        if (file->entry.kind == KIND_CPU && store_is_profile(&file->entry))
            time += file->entry.duration;
    }
    return time;
}

uint64_t store_room_wanted(const struct store *store, uint64_t free)
{
    size_t size = unwritten_size(store);
    if (size <= free ||
        (store_unwritten_time(store) < FULL_DISK_PATIENCE && size < MAX_UNWRITTEN_SIZE / 2 &&
         store->unwritten.count < MAX_UNWRITTEN_FILES / 2))
        return 0;
    // About one profile for each new one, since another program may take the room first.
    return size / store->unwritten.count;
}

// The oldest profile that neither waits for upload nor tells of an OOM kill, else the oldest; never
// the newest.
static struct unwritten_file *least_needed(struct store *store)
{
    for (size_t i = 0; i + 1 < store->unwritten.count; i++) {
        const struct store_entry *entry = &store->unwritten.items[i].entry;
        if (entry->place == STORE_SETTLED && entry->kind != KIND_OOM)
            return &store->unwritten.items[i];
    }
    return store->unwritten.items;
}

static void count_loss(struct store *store, const struct store_entry *entry)
{
    LOCK_SCOPE(&store->mutex);
    store->stats.lost += store_is_profile(entry);
    // A profile that is still in waiting/ for want of this copy simply waits again.
    bool waits_again =
        entry->place == STORE_REFUSED && u64map_remove(&store->unmovable, entry->first);
    store->stats.expired_waiting +=
        entry->place == STORE_WAITING || (entry->place == STORE_REFUSED && !waits_again);
}

static void count_write(struct store *store, const struct store_entry *entry)
{
    LOCK_SCOPE(&store->mutex);
    store->stats.written += store_is_profile(entry);
}

static int write_queued(struct store *store, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < store->unwritten.count && result == 0;) {
        struct unwritten_file *file = &store->unwritten.items[i];
        int written = store_write(store, &file->entry, &file->bytes, error);
        if (written == 0) {
            count_write(store, &file->entry);
            store_drop_unwritten(store, file);
            continue;
        }
        // No profile may overtake another: a merge would then seem to hold the one left out.
        result = store_is_profile(&file->entry) ? written : 0;
        i++;
    }
    return result;
}

int store_flush(struct store *store, struct error *error)
{
    int result = store_prepare(store, error) ?: write_queued(store, error);
    while (is_overfull(store)) {
        struct unwritten_file *file = least_needed(store);
        count_loss(store, &file->entry);
        store_drop_unwritten(store, file);
    }
    return result;
}
