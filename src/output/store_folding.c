// Keeps a store within its limits by giving up detail instead of time: the oldest files first, each
// step's worth of them in one small file. That needs no state, as a step that is small is done.
#include "output/store_private.h"

#include "output/store_step.h"
#include "profile/fold.h"
#include "profile/pprof.h"

// The share of max-size that all of max-age takes once it is folded.
#define FOLDED_SHARE 0.65
// And that of the latest profiles, which are worth more in full than another few old ones are.
#define RECENT_SHARE 0.25
// Below this, a file has room for little but its services' totals and their root frames.
#define MIN_FOLDED_SIZE (32 * KIB)
// A second or two of work, for which the daemon's loop waits. A larger step takes several turns.
#define ENOUGH_INPUT (8 * MIB)
// On most file systems.
#define DISK_BLOCK_SIZE (4 * KIB)
// Aiming a little low spares most files a second try.
#define AIM 0.9

// The kinds of memory and the others are each folded as if they had a store of their own.
static const kind_set GROUPS[] = {STORE_MEMORY_KINDS, ALL_KINDS & ~STORE_MEMORY_KINDS};

static uint64_t room_for(const struct store *store, kind_set kinds, uint64_t max_size)
{
    uint64_t share = max_size / STORE_MEMORY_PART;
    if (kinds != STORE_MEMORY_KINDS)
        share = max_size - share;
    return max_size - MIN(max_size - share, store_size_of_kinds(store, ~kinds));
}

static uint64_t count_kinds(const struct store *store, kind_set kinds)
{
    kind_set stored = 0;
    VEC_FOREACH (entry, &store->entries)
        stored |= KIND_BIT(entry->kind);
    return __builtin_popcount(stored & kinds & ~KIND_BIT(KIND_OOM));
}

static uint64_t size_to_fold_to(const struct store *store, kind_set kinds,
                                struct store_limits limits)
{
    uint64_t files = MAX(count_kinds(store, kinds), 1) * store_steps_within(limits.max_age);
    uint64_t size = (uint64_t)(FOLDED_SHARE * (double)limits.max_size) / files;
    // In whole blocks, so that it does not move with every change in the free space.
    size -= size % DISK_BLOCK_SIZE;
    return MAX(MIN(size, STORE_MAX_MERGED_FILE), MIN_FOLDED_SIZE);
}

// The files before this one may be folded.
static const struct store_entry *first_recent(const struct store *store, kind_set kinds,
                                              uint64_t max_size)
{
    size_t count = store->entries.count;
    for (uint64_t size = 0; count && (double)size < RECENT_SHARE * (double)max_size;) {
        const struct store_entry *entry = &store->entries.items[--count];
        size += kinds & KIND_BIT(entry->kind) ? entry->size : 0;
    }
    return store->entries.items + count;
}

// Goes through the steps that are too large, oldest first.
struct search {
    const struct store *store;
    kind_set kinds;
    bool uploading;
    uint64_t goal; // the size of a folded file
    struct store_ages ages;
    const struct store_entry *next, *end;
    uint64_t listed[KIND_COUNT]; // the serial numbers below these have been looked at
    // What was found last.
    store_entries parts;
    uint64_t step, size;
};

static struct search search_start(const struct store *store, kind_set kinds,
                                  struct store_limits limits, uint64_t now, bool uploading)
{
    limits.max_size = room_for(store, kinds, limits.max_size);
    return (struct search){.store = store,
                           .kinds = kinds,
                           .uploading = uploading,
                           .goal = size_to_fold_to(store, kinds, limits),
                           .ages = store_ages_of(store, now),
                           .next = store->entries.items,
                           .end = first_recent(store, kinds, limits.max_size)};
}

static void search_free(struct search *search)
{
    vec_free(&search->parts);
}

// The files of one kind and step that follow one another from `first` on.
static void list_parts(struct search *search, const struct store_entry *first)
{
    uint64_t step = search->step = store_step_reached(first, store_age(&search->ages, first));
    search->parts.count = search->size = 0;
    for (const struct store_entry *entry = first; entry < search->end; entry++) {
        if (entry->kind != first->kind)
            continue;
        if (!store_may_replace(search->store, entry, search->uploading) || entry->step > step ||
            entry->start / step != first->start / step || search->size >= ENOUGH_INPUT)
            break;
        search->size += entry->size;
        search->listed[entry->kind] = entry->last + 1;
        vec_push(&search->parts, *entry);
    }
}

// A file with very many services stays larger than it should, however often it is folded.
static bool is_folded(const struct search *search)
{
    uintptr_t tried = (uintptr_t)u64map_get(&search->store->folded_to, search->parts.items->first);
    return search->parts.count == 1 && tried && tried <= search->goal;
}

static bool search_next(struct search *search)
{
    while (search->next < search->end) {
        const struct store_entry *entry = search->next++;
        if (!(search->kinds & KIND_BIT(entry->kind)) || entry->first < search->listed[entry->kind])
            continue;
        list_parts(search, entry);
        if (search->size > search->goal && !is_folded(search))
            return true;
    }
    return false;
}

uint64_t store_foldable_size(const struct store *store, struct store_limits limits, uint64_t now,
                             bool uploading)
{
    uint64_t size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(GROUPS); i++) {
        CLEANUP(search_free)
        struct search search = search_start(store, GROUPS[i], limits, now, uploading);
        while (search_next(&search))
            size += search.size - search.goal;
    }
    return size;
}

static bool find_oldest(struct store *store, struct store_limits limits, uint64_t now,
                        bool uploading, struct search *search)
{
    LOCK_SCOPE(&store->changing);
    limits.max_size = store_capacity(store, limits);
    uint64_t allowed = limits.max_size - limits.max_size / STORE_HEADROOM_PART;
    if (store_size(store) <= allowed)
        return false;
    // Memory goes first only while it has more than its part.
    bool is_within = store_size_of_kinds(store, STORE_MEMORY_KINDS) <= allowed / STORE_MEMORY_PART;
    for (size_t i = 0; i < ARRAY_SIZE(GROUPS); i++) {
        search_free(search);
        *search = search_start(store, GROUPS[i ^ is_within], limits, now, uploading);
        if (search_next(search))
            return true;
    }
    return false;
}

static struct merger *new_merger(void)
{
    struct merger *merger = merger_new(
        &(struct merge_options){.dropped_labels = store_step_coarsest()->dropped_labels,
                                .kept_program_labels = store_step_coarsest()->kept_program_labels,
                                .drops_addresses = true});
    merger_start_series(merger);
    return merger;
}

// Takes the profile, and gives a merger that holds this share of its samples and only what they
// use.
static struct merger *fold(struct profile *profile, double share)
{
    profile_fold(profile, (size_t)(share * (double)profile_sample_count(profile)));
    struct merger *merger = new_merger();
    merger_add(merger, profile, NULL);
    profile_free(profile);
    return merger;
}

static struct profile *finish(struct merger *merger)
{
    struct profile *profile = merger_finish(merger);
    merger_free(merger);
    return profile;
}

// Takes the profile.
static void encode_within(struct profile *profile, const struct peaks *peaks, uint64_t size,
                          struct buffer *out)
{
    for (size_t before = SIZE_MAX;;) {
        buffer_truncate(out, 0);
        peaks_describe(peaks, profile);
        pprof_encode_compact(profile, out);
        size_t samples = profile_sample_count(profile);
        if (out->size <= size || samples >= before)
            break;
        before = samples;
        profile = finish(fold(profile, AIM * (double)size / (double)out->size));
    }
    profile_free(profile);
}

int store_fold(struct store *store, struct store_limits limits, uint64_t now, bool uploading,
               store_interrupted *interrupted, void *context, struct error *error)
{
    CLEANUP(search_free) struct search found = {0};
    if (!find_oldest(store, limits, now, uploading, &found))
        return 0;
    CLEANUP(merger_freep) struct merger *merger = new_merger();
    CLEANUP(peaks_free) struct peaks peaks = {0};
    size_t count = 0;
    for (; count < found.parts.count; count++) {
        if (interrupted && interrupted(context))
            return 0;
        size_t memory = merger_memory(merger);
        if (memory > STORE_MAX_MERGE_MEMORY)
            merger = fold(finish(merger), STORE_MAX_MERGE_MEMORY / 2.0 / (double)memory);
        if (!store_merge_part(store, merger, &peaks, &found.parts.items[count]))
            break;
    }
    if (!count)
        return 1;
    found.parts.count = count;

    struct profile *profile = finish(TAKE_PTR(merger));
    if (!profile_has_comment(profile, PROFILE_FOLDED_COMMENT))
        profile_add_comment(profile, PROFILE_FOLDED_COMMENT);
    AUTO_BUFFER bytes = {0};
    encode_within(profile, &peaks, found.goal, &bytes);

    LOCK_SCOPE(&store->changing);
    int result = store_replace(store, &found.parts, found.step, &bytes, error);
    if (result < 0)
        return result;
    u64map_put(&store->folded_to, found.parts.items[0].first, (void *)(uintptr_t)found.goal);
    LOCK_SCOPE(&store->mutex);
    store->stats.folded++;
    return 1;
}
