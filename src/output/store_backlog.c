// The store as the uploader sees it: what waits, how far it has come, and how its wait ends.
#include "output/store_private.h"

#include <fcntl.h>

#include "base/file.h"
#include "profile/pprof.h"

void store_list_waiting(struct store *store, store_entries *out)
{
    LOCK_SCOPE(&store->mutex);
    out->count = 0;
    VEC_FOREACH (entry, &store->entries) {
        if (store_waits(store, entry))
            vec_push(out, *entry);
    }
    VEC_FOREACH (file, &store->unwritten) {
        // For a moment a profile is in both lists.
        bool is_listed = out->count && out->items[out->count - 1].first >= file->entry.first;
        if (file->entry.place == STORE_WAITING && !is_listed)
            vec_push(out, file->entry);
    }
}

int store_load(struct store *store, struct store_entry entry, struct buffer *out)
{
    const struct unwritten_file *file = store_find_unwritten(store, entry.first, entry.place);
    if (file) {
        buffer_append(out, file->bytes.data, file->bytes.size);
        return 0;
    }
    AUTO_FREE char *path = store_entry_path(store->directory, &entry);
    return file_read_all(AT_FDCWD, path, PPROF_MAX_SIZE, out);
}

int store_load_unsent(struct store *store, const struct store_entry *entry, struct buffer *out)
{
    LOCK_SCOPE(&store->changing);
    int result = store_load(store, store_entry_in(*entry, STORE_PARTIAL), out);
    return result == -ENOENT ? store_load(store, *entry, out) : result;
}

void store_keep_unsent(struct store *store, const struct store_entry *entry,
                       const struct buffer *rest)
{
    LOCK_SCOPE(&store->changing);
    store_queue(store, store_entry_in(*entry, STORE_PARTIAL), rest);
    store_flush(store, NULL);
}

static struct store_entry *find_waiting(struct store *store, uint64_t serial)
{
    store_entries *list = &store->entries;
    for (size_t i = COUNT_LEADING(at, list->count, list->items[at].first < serial);
         i < list->count && list->items[i].first == serial; i++) {
        if (list->items[i].place == STORE_WAITING)
            return &list->items[i];
    }
    return NULL;
}

static int move_out_of_waiting(struct store *store, uint64_t serial, struct error *error)
{
    LOCK_SCOPE(&store->mutex);
    struct unwritten_file *file = store_find_unwritten(store, serial, STORE_WAITING);
    if (file)
        file->entry.place = STORE_SETTLED;
    struct store_entry *entry = find_waiting(store, serial);
    if (!entry)
        return 0;
    // Until its copy is on disk, a refused profile must not look delivered after a restart.
    if (store_find_unwritten(store, serial, STORE_REFUSED)) {
        u64map_put(&store->unmovable, serial, store);
        return 0;
    }
    struct store_entry settled = store_entry_in(*entry, STORE_SETTLED);
    struct store_entry rest = store_entry_in(*entry, STORE_PARTIAL);
    AUTO_FREE char *from = store_entry_path(store->directory, entry);
    AUTO_FREE char *to = store_entry_path(store->directory, &settled);
    if (rename(from, to) == 0) {
        *entry = settled;
    } else if (errno == ENOENT) {
        vec_splice(&store->entries, entry - store->entries.items, 1, NULL, 0);
    } else {
        int result = error_sys(error, errno, "cannot move %s", from);
        u64map_put(&store->unmovable, serial, store);
        return result;
    }
    u64map_remove(&store->unmovable, serial);
    store_unlink(store, &rest);
    return 0;
}

int store_settle(struct store *store, const struct store_entry *entry, const struct buffer *refused,
                 struct error *error)
{
    LOCK_SCOPE(&store->changing);
    store_drop_unwritten(store, store_find_unwritten(store, entry->first, STORE_PARTIAL));
    if (refused) {
        store_queue(store, store_entry_in(*entry, STORE_REFUSED), refused);
        store_flush(store, NULL);
    }
    int result = move_out_of_waiting(store, entry->first, error);
    if (result == 0)
        store_sync_place(store, STORE_SETTLED);
    return result;
}

void store_retry_settling(struct store *store)
{
    AUTO_VEC(uint64_t) serials = {0};
    U64MAP_FOREACH (slot, &store->unmovable)
        vec_push(&serials, slot->key);
    VEC_FOREACH (serial, &serials) {
        if (move_out_of_waiting(store, *serial, NULL) < 0)
            break;
    }
}
