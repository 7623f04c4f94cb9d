// The store as the uploader sees it: what waits, how far it has come, and how its wait ends.
#include "output/store_private.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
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

static int load(struct store *store, struct store_entry entry, struct buffer *out)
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
    int result = load(store, store_entry_in(*entry, STORE_PARTIAL), out);
    return result == -ENOENT ? load(store, *entry, out) : result;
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

// A profile with the rest that the backend lacks, if that is less.
struct parcel {
    struct store_entry entry;
    struct buffer bytes, rest;
};

static void parcel_free(struct parcel *parcel)
{
    buffer_free(&parcel->bytes);
    buffer_free(&parcel->rest);
}

static const struct store_entry *next_to_hand_over(const struct store *former)
{
    VEC_FOREACH (entry, &former->entries) {
        if (store_waits(former, entry))
            return entry;
    }
    VEC_FOREACH (file, &former->unwritten) {
        if (file->entry.place != STORE_PARTIAL)
            return &file->entry;
    }
    return NULL;
}

// 1 if there is one, 0 if not, or the error in reading it.
static int pack(struct store *former, struct parcel *parcel)
{
    LOCK_SCOPE(&former->changing);
    const struct store_entry *entry = next_to_hand_over(former);
    if (!entry)
        return 0;
    parcel->entry = *entry;
    if (load(former, store_entry_in(*entry, STORE_PARTIAL), &parcel->rest) < 0)
        buffer_free(&parcel->rest);
    return load(former, *entry, &parcel->bytes) ?: 1;
}

static int unpack(struct store *store, const struct parcel *parcel, struct error *error)
{
    LOCK_SCOPE(&store->changing);
    int result = store_flush(store, error);
    if (result < 0)
        return result;
    struct store_entry entry = parcel->entry;
    entry.first = entry.last = store->next_serial++;
    struct store_entry rest = store_entry_in(entry, STORE_PARTIAL);
    if (parcel->rest.size)
        result = store_write(store, &rest, &parcel->rest, error);
    return result ?: store_write(store, &entry, &parcel->bytes, error);
}

static void forget(struct store *former, const struct store_entry *entry, bool deletes)
{
    LOCK_SCOPE(&former->changing);
    store_drop_unwritten(former, store_find_unwritten(former, entry->first, entry->place));
    const struct store_entry *listed = find_waiting(former, entry->first);
    if (listed && entry->place == STORE_WAITING) {
        LOCK_SCOPE(&former->mutex);
        if (deletes)
            store_unlink(former, listed);
        vec_splice(&former->entries, listed - former->entries.items, 1, NULL, 0);
    }
}

int store_take_over(struct store *store, struct store *former, struct error *error)
{
    CLEANUP(parcel_free) struct parcel parcel = {0};
    int packed = pack(former, &parcel);
    if (packed == 0)
        return 0;
    if (packed > 0) {
        int result = unpack(store, &parcel, error);
        if (result < 0)
            return result;
    } else if (packed != -ENOENT) {
        AUTO_FREE char *path = store_entry_path(former->directory, &parcel.entry);
        log_message("cannot read %s: %s (it stays where it is)", path, strerror(-packed));
    }
    forget(former, &parcel.entry, packed > 0);
    return 1;
}
