// Moves what the backend lacks from a store that is being given up into the present one. That may
// be a copy of the former, made to keep its history.
#include "output/store_private.h"

#include "base/log.h"

// A file, and for a waiting profile the rest that the backend lacks, if that is less.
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
    return former->refused.count ? former->refused.items : NULL;
}

// 1 if there is one, 0 if not, or the error in reading it.
static int pack(struct store *former, struct parcel *parcel)
{
    LOCK_SCOPE(&former->changing);
    const struct store_entry *entry = next_to_hand_over(former);
    if (!entry)
        return 0;
    parcel->entry = *entry;
    if (entry->place == STORE_WAITING &&
        store_load(former, store_entry_in(*entry, STORE_PARTIAL), &parcel->rest) < 0)
        buffer_free(&parcel->rest);
    return store_load(former, *entry, &parcel->bytes) ?: 1;
}

static int unpack(struct store *store, const struct parcel *parcel, struct error *error)
{
    LOCK_SCOPE(&store->changing);
    int result = store_flush(store, error);
    if (result < 0)
        return result;
    struct store_entry entry = parcel->entry;
    bool is_there = store_find_namesake(store, &entry);
    if (!is_there)
        entry.first = entry.last = store->next_serial++;
    struct store_entry rest = store_entry_in(entry, STORE_PARTIAL);
    if (parcel->rest.size)
        result = store_write(store, &rest, &parcel->rest, error);
    return result < 0 || is_there ? result : store_write(store, &entry, &parcel->bytes, error);
}

static void forget(struct store *former, const struct store_entry *entry, bool deletes)
{
    LOCK_SCOPE(&former->changing);
    store_drop_unwritten(former, store_find_unwritten(former, entry->first, entry->place));
    const struct store_entry *listed = store_find_namesake(former, entry);
    if (!listed)
        return;
    LOCK_SCOPE(&former->mutex);
    if (deletes)
        store_unlink(former, listed);
    store_entries *list = store_list_for(former, entry);
    vec_splice(list, listed - list->items, 1, NULL, 0);
}

static bool has_settled(struct store *former, const struct store_entry *entry)
{
    LOCK_SCOPE(&former->mutex);
    const struct store_entry *namesake = store_find_namesake(former, entry);
    return namesake && !store_waits(former, namesake);
}

// They were still waiting when the copy was made.
static void settle_those_sent_since(struct store *store, struct store *former)
{
    AUTO_FREE store_entries waiting = {0};
    store_list_waiting(store, &waiting);
    VEC_FOREACH (entry, &waiting) {
        if (has_settled(former, entry))
            store_settle(store, entry, NULL, NULL);
    }
}

int store_take_over(struct store *store, struct store *former, struct error *error)
{
    CLEANUP(parcel_free) struct parcel parcel = {0};
    int packed = pack(former, &parcel);
    if (packed == 0) {
        settle_those_sent_since(store, former);
        return 0;
    }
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
