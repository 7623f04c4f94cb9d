#include "output/store_private.h"

#include <sys/statvfs.h>

// A history below this part of min-free is worth more than the space that it takes.
#define SMALL_HISTORY_PART 4

struct store_ages store_ages_of(const struct store *store, uint64_t now)
{
    struct store_ages ages = {.now = now};
    // Every interval has a CPU profile, so those measure the time.
    VEC_FOREACH (entry, &store->entries) {
        ages.recorded_since += entry->kind == KIND_CPU ? entry->duration : 0;
        ages.next = store->entries.items;
        ages.end = entry + 1;
    }
    ages.recorded_since += store_unwritten_time(store);
    return ages;
}

static void pass_profiles_before(struct store_ages *ages, uint64_t serial)
{
    for (; ages->next != ages->end && ages->next->first < serial; ages->next++) {
        if (ages->next->kind != KIND_CPU)
            continue;
        if (ages->next->last >= serial)
            break;
        ages->recorded_since -= ages->next->duration;
    }
}

uint64_t store_age(struct store_ages *ages, const struct store_entry *entry)
{
    pass_profiles_before(ages, entry->first);
    // In a copy, as the next entries may be of other kinds and lie within this one. If they seemed
    // younger than the last of their step, that would be merged without them.
    struct store_ages own = *ages;
    pass_profiles_before(&own, entry->last + 1);
    // Of a profile that is dated in the future, the clock knows nothing.
    uint64_t end = entry->start + entry->duration;
    return own.now < end ? own.recorded_since : MIN(own.recorded_since, own.now - end);
}

static uint64_t size_of(const store_entries *list, kind_set kinds)
{
    uint64_t size = 0;
    VEC_FOREACH (entry, list)
        size += kinds & KIND_BIT(entry->kind) ? entry->size : 0;
    return size;
}

uint64_t store_size_of_kinds(const struct store *store, kind_set kinds)
{
    return size_of(&store->entries, kinds) + size_of(&store->refused, kinds);
}

uint64_t store_size(const struct store *store)
{
    return store_size_of_kinds(store, ALL_KINDS);
}

static uint64_t free_space(const struct store *store)
{
    // A file system without a size, such as ramfs, reports no blocks at all.
    struct statvfs disk;
    if (statvfs(store->directory, &disk) < 0 || !disk.f_blocks)
        return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

// Where min-free is out of reach, the store keeps the size that it had, and may grow into half of
// what is left. So it neither gives up its history in vain, nor fills the disk itself.
static uint64_t bytes_to_give_up(struct store *store, uint64_t size, uint64_t free,
                                 uint64_t min_free)
{
    if (free >= min_free) {
        store->size_before_shortage = UINT64_MAX;
        return 0;
    }
    uint64_t kept = store->size_before_shortage = MIN(store->size_before_shortage, size);
    uint64_t spare = size - MIN(size, min_free / SMALL_HISTORY_PART), grown = size - kept;
    return min_free - free <= spare ? min_free - free : (grown - MIN(grown, free)) / 2;
}

uint64_t store_capacity(const struct store *store, struct store_limits limits)
{
    uint64_t room = store_size(store) + MIN(free_space(store), INT64_MAX);
    room -= MIN(room, limits.min_free);
    bool is_in_reach = room && room >= limits.min_free / SMALL_HISTORY_PART;
    return is_in_reach ? MIN(room, limits.max_size) : limits.max_size;
}

// A store that finds itself over a new limit gets the time to fold what it would else delete.
static uint64_t bytes_over_limit(struct store *store, uint64_t size, struct store_limits limits,
                                 uint64_t now, bool uploading)
{
    uint64_t over = size - MIN(size, limits.max_size);
    if (!over || limits.max_size != store->max_size)
        store->tolerated = over ? over + limits.max_size / STORE_HEADROOM_PART : 0;
    store->max_size = limits.max_size;
    if (!store->tolerated)
        return over;
    uint64_t foldable = store_foldable_size(store, limits, now, uploading);
    store->tolerated = foldable ? store->tolerated : 0;
    return over - MIN(over, MIN(foldable, store->tolerated));
}

struct candidate {
    struct store_entry *entry;
    bool is_too_old, waits;
    bool is_crowding; // of a kind of memory, and among the oldest that exceed their part
};
typedef VEC(struct candidate) candidates;

// The order of writing, not the clock's, so that a file dated in the future goes in its turn.
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->is_too_old != b->is_too_old)
        return COMPARE(b->is_too_old, a->is_too_old);
    if (a->waits != b->waits)
        return COMPARE(a->waits, b->waits);
    if (a->is_crowding != b->is_crowding)
        return COMPARE(b->is_crowding, a->is_crowding);
    return COMPARE(a->entry->first, b->entry->first);
}

struct pruning {
    uint64_t now, max_age, excess;
    uint64_t wanted; // like `excess`, but not at the cost of the backlog
    bool uploading;
    uint64_t newest[KIND_COUNT]; // no limit of size takes these
};

static void add_candidates(const struct store *store, store_entries *list,
                           const struct pruning *pruning, candidates *out)
{
    struct store_ages ages = store_ages_of(store, pruning->now);
    bool is_short = pruning->excess || pruning->wanted;
    VEC_FOREACH (entry, list) {
        bool is_too_old = store_age(&ages, entry) > pruning->max_age;
        if (is_too_old || (is_short && entry->first != pruning->newest[entry->kind]))
            vec_push(out, {.entry = entry,
                           .is_too_old = is_too_old,
                           .waits = pruning->uploading && store_waits(store, entry)});
    }
}

// The candidates are sorted, and must be sorted again if this returns true.
static bool mark_crowding(const struct store *store, const struct pruning *pruning,
                          candidates *order)
{
    uint64_t size = store_size(store), memory = store_size_of_kinds(store, STORE_MEMORY_KINDS);
    uint64_t part = (size - MIN(size, pruning->excess)) / STORE_MEMORY_PART;
    if (memory <= part)
        return false;
    // Unless they come without end, they stay for as long as the CPU profiles of their time.
    bool are_kills_few = store_size_of_kinds(store, KIND_BIT(KIND_OOM)) <= part / 2;
    VEC_FOREACH (candidate, order) {
        bool is_spared = candidate->entry->kind == KIND_OOM && are_kills_few;
        if (memory > part && STORE_MEMORY_KINDS & KIND_BIT(candidate->entry->kind) && !is_spared) {
            candidate->is_crowding = true;
            memory -= candidate->entry->size;
        }
    }
    return true;
}

#define DELETED STORE_PLACE_COUNT

static void drop_deleted(store_entries *list)
{
    size_t kept = 0;
    VEC_FOREACH (entry, list) {
        if (entry->place != DELETED)
            list->items[kept++] = *entry;
    }
    list->count = kept;
}

// True if a file went before its time.
static bool delete_files(struct store *store, struct pruning pruning)
{
    VEC_FOREACH (entry, &store->entries)
        pruning.newest[entry->kind] = entry->first;
    AUTO_FREE candidates order = {0};
    add_candidates(store, &store->entries, &pruning, &order);
    add_candidates(store, &store->refused, &pruning, &order);
    vec_sort(&order, compare_candidates);
    if (mark_crowding(store, &pruning, &order))
        vec_sort(&order, compare_candidates);

    LOCK_SCOPE(&store->mutex);
    bool has_shortened = false;
    VEC_FOREACH (candidate, &order) {
        struct store_entry *entry = candidate->entry;
        bool was_unsent = store_waits(store, entry) || entry->place == STORE_REFUSED;
        bool must_go = candidate->is_too_old || pruning.excess || (pruning.wanted && !was_unsent);
        if (!must_go || store_unlink(store, entry) < 0)
            continue;
        pruning.wanted -= MIN(pruning.wanted, entry->size);
        pruning.excess -= MIN(pruning.excess, entry->size);
        has_shortened |= !candidate->is_too_old;
        store->stats.expired += store_is_profile(entry);
        store->stats.expired_waiting += was_unsent;
        entry->place = DELETED;
    }
    drop_deleted(&store->entries);
    drop_deleted(&store->refused);
    return has_shortened;
}

enum store_shortage store_prune(struct store *store, struct store_limits limits, uint64_t now,
                                bool uploading)
{
    LOCK_SCOPE(&store->changing);
    uint64_t size = store_size(store), free = free_space(store);
    uint64_t over = bytes_over_limit(store, size, limits, now, uploading);
    uint64_t for_disk = bytes_to_give_up(store, size, free, limits.min_free);
    struct pruning pruning = {.now = now,
                              .max_age = limits.max_age,
                              .excess = MAX(over, for_disk),
                              .wanted = store_room_wanted(store, free),
                              .uploading = uploading};
    if (delete_files(store, pruning))
        return over > for_disk ? STORE_AT_MAX_SIZE : STORE_AT_MIN_FREE;
    return free < limits.min_free ? STORE_UNDER_MIN_FREE : STORE_HAS_ROOM;
}
