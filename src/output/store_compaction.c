#include "output/store_private.h"

#include "base/log.h"
#include "output/store_step.h"
#include "profile/pprof.h"

bool store_may_replace(const struct store *store, const struct store_entry *entry, bool uploading)
{
    return entry->kind != KIND_OOM && !(entry->place == STORE_WAITING && uploading) &&
           !u64map_get(&store->unmergeable, entry->first);
}

// A large file is rewritten, by itself, only to lose labels. They may be what has made it large.
static bool can_merge(const struct store *store, const struct store_entry *entry,
                      const struct store_step *step, bool uploading)
{
    return (entry->size <= STORE_MAX_MERGED_FILE || step->dropped_labels) &&
           store_may_replace(store, entry, uploading);
}

// The parts follow one another with no file of their kind between them, so that a range of serial
// numbers says exactly what the merged file holds.
static const struct store_step *find_parts(struct store *store, uint64_t now, bool uploading,
                                           store_entries *parts)
{
    LOCK_SCOPE(&store->changing);
    const struct store_step *step = NULL;
    struct store_ages ages = store_ages_of(store, now);
    VEC_FOREACH (entry, &store->entries) {
        if (!step) {
            uint64_t age = store_age(&ages, entry);
            step = store_step_due(entry, age);
            step = step && can_merge(store, entry, step, uploading) ? step : NULL;
            if (step)
                vec_push(parts, *entry);
        } else if (entry->kind == parts->items[0].kind) {
            if (!can_merge(store, entry, step, uploading) || entry->step >= step->length ||
                entry->start / step->length != parts->items[0].start / step->length)
                break;
            vec_push(parts, *entry);
        }
    }
    return step;
}

bool store_merge_part(struct store *store, struct merger *merger, struct peaks *peaks,
                      const struct store_entry *part)
{
    struct error error;
    AUTO_FREE char *path = store_entry_path(store->directory, part);
    CLEANUP(profile_freep) struct profile *profile = pprof_read_file(path, &error);
    if (profile && merger_add(merger, profile, NULL) == 0) {
        peaks_add(peaks, profile);
        return true;
    }
    if (!profile && error.code != ENOENT)
        log_message("%s (it stays as it is)", error.text);
    LOCK_SCOPE(&store->changing);
    u64map_put(&store->unmergeable, part->first, store);
    return false;
}

int store_replace(struct store *store, const store_entries *parts, uint64_t step,
                  const struct buffer *bytes, struct error *error)
{
    struct store_entry whole = {.kind = parts->items[0].kind,
                                .start = UINT64_MAX,
                                .first = parts->items[0].first,
                                .step = step};
    uint64_t end = 0;
    VEC_FOREACH (part, parts) {
        whole.start = MIN(whole.start, part->start);
        whole.last = MAX(whole.last, part->last);
        end = MAX(end, part->start + part->duration);
    }
    whole.duration = end - whole.start;
    int result = store_prepare(store, error) ?: store_write(store, &whole, bytes, error);
    if (result == 0)
        store_drop_covered(store);
    return result;
}

int store_compact(struct store *store, uint64_t now, bool uploading, store_interrupted *interrupted,
                  void *context, struct error *error)
{
    AUTO_FREE store_entries parts = {0};
    const struct store_step *step = find_parts(store, now, uploading, &parts);
    if (!step)
        return 0;
    struct merge_options options = {.dropped_labels = step->dropped_labels,
                                    .kept_program_labels = step->kept_program_labels};
    CLEANUP(merger_freep) struct merger *merger = merger_new(&options);
    merger_start_series(merger);
    CLEANUP(peaks_free) struct peaks peaks = {0};
    size_t count = 0;
    for (; count < parts.count; count++) {
        const struct store_entry *part = &parts.items[count];
        if (interrupted && interrupted(context))
            return 0;
        uint64_t memory = merger_memory(merger) + part->size * STORE_DECODED_SIZE_FACTOR;
        if ((count && memory > STORE_MAX_MERGE_MEMORY) ||
            !store_merge_part(store, merger, &peaks, part))
            break;
    }
    if (!count)
        return 1;
    parts.count = count;

    CLEANUP(profile_freep) struct profile *profile = merger_finish(merger);
    peaks_describe(&peaks, profile);
    AUTO_BUFFER bytes = {0};
    pprof_encode_compact(profile, &bytes);
    LOCK_SCOPE(&store->changing);
    return store_replace(store, &parts, step->length, &bytes, error) ?: 1;
}
