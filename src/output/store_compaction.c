#include "output/store_private.h"

#include "base/clock.h"
#include "base/log.h"
#include "profile/merge.h"
#include "profile/pprof.h"

// A merge that would need more memory is written in several parts.
#define MAX_MERGE_MEMORY (12 * MIB)
// About how much larger a profile is in memory than on disk.
#define DECODED_SIZE_FACTOR 12

// Coarsest first. Each length divides the hour, which readers rely on.
static const struct step {
    uint64_t length, age;
    const char *const *dropped_labels;
} steps[] = {
    {HOUR, DAY, (const char *const[]){"pid", NULL}},
    {10 * MINUTE, 6 * HOUR, NULL},
    {MINUTE, HOUR, NULL},
};

static bool can_merge(const struct store *store, const struct store_entry *entry, bool uploading)
{
    return !(entry->place == STORE_WAITING && uploading) &&
           entry->size * DECODED_SIZE_FACTOR <= MAX_MERGE_MEMORY / 2 &&
           !u64map_get(&store->unmergeable, entry->first);
}

static const struct step *step_due(const struct store_entry *entry, uint64_t age)
{
    uint64_t now = entry->start + entry->duration + age;
    for (const struct step *step = steps; step < steps + ARRAY_SIZE(steps); step++) {
        uint64_t end = (entry->start / step->length + 1) * step->length;
        if (entry->step < step->length && now >= end + step->age)
            return step;
    }
    return NULL;
}

// The parts follow one another with no file of their kind between them, so that a range of serial
// numbers says exactly what the merged file holds.
static const struct step *find_parts(struct store *store, uint64_t now, bool uploading,
                                     store_entries *parts)
{
    LOCK_SCOPE(&store->changing);
    const struct step *step = NULL;
    struct store_ages ages = store_ages_of(store, now);
    VEC_FOREACH (entry, &store->entries) {
        if (!step) {
            uint64_t age = store_age(&ages, entry);
            step = can_merge(store, entry, uploading) ? step_due(entry, age) : NULL;
            if (step)
                vec_push(parts, *entry);
        } else if (entry->kind == parts->items[0].kind) {
            if (!can_merge(store, entry, uploading) || entry->step >= step->length ||
                entry->start / step->length != parts->items[0].start / step->length)
                break;
            vec_push(parts, *entry);
        }
    }
    return step;
}

static struct store_entry entry_covering(const struct store_entry *parts, size_t count,
                                         uint64_t step)
{
    struct store_entry whole = {
        .kind = parts[0].kind, .start = UINT64_MAX, .first = parts[0].first, .step = step};
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        whole.start = MIN(whole.start, parts[i].start);
        whole.last = MAX(whole.last, parts[i].last);
        end = MAX(end, parts[i].start + parts[i].duration);
    }
    whole.duration = end - whole.start;
    return whole;
}

static bool add_part(struct store *store, struct merger *merger, const struct store_entry *part)
{
    struct error error;
    AUTO_FREE char *path = store_entry_path(store->directory, part);
    CLEANUP(profile_freep) struct profile *profile = pprof_read_file(path, &error);
    if (profile)
        return merger_add(merger, profile, NULL) == 0;
    if (error.code != ENOENT)
        log_message("%s (it stays as it is)", error.text);
    return false;
}

int store_compact(struct store *store, uint64_t now, bool uploading, store_interrupted *interrupted,
                  void *context, struct error *error)
{
    AUTO_FREE store_entries parts = {0};
    const struct step *step = find_parts(store, now, uploading, &parts);
    if (!step)
        return 0;
    struct merge_options options = {.dropped_labels = step->dropped_labels};
    CLEANUP(merger_freep) struct merger *merger = merger_new(&options);
    size_t count = 0;
    for (; count < parts.count; count++) {
        const struct store_entry *part = &parts.items[count];
        if (interrupted && interrupted(context))
            return 0;
        if (count && merger_memory(merger) + part->size * DECODED_SIZE_FACTOR > MAX_MERGE_MEMORY)
            break;
        if (!add_part(store, merger, part)) {
            LOCK_SCOPE(&store->changing);
            u64map_put(&store->unmergeable, part->first, store);
            break;
        }
    }
    if (!count)
        return 1;

    CLEANUP(profile_freep) struct profile *profile = merger_finish(merger);
    struct store_entry whole = entry_covering(parts.items, count, step->length);
    AUTO_BUFFER bytes = {0};
    pprof_encode(profile, true, &bytes);
    LOCK_SCOPE(&store->changing);
    int result = store_prepare(store, error) ?: store_write(store, &whole, &bytes, error);
    if (result < 0)
        return result;
    store_drop_covered(store);
    return 1;
}
