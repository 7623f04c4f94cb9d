#include "output/upload/snapshot.h"

#include "profile/kind.h"
#include "profile/levels.h"
#include "profile/merge.h"

typedef VEC(size_t) column_list;

bool snapshot_has_column(const struct profile *profile, size_t column)
{
    return type_is_level(profile_string(profile, profile->sample_types.items[column].type)) &&
           kind_of(profile);
}

bool snapshot_is_in(const struct profile *profile)
{
    for (size_t column = 0; column < profile->sample_types.count; column++) {
        if (snapshot_has_column(profile, column))
            return true;
    }
    return false;
}

void snapshot_settle_time(struct profile *profile)
{
    if (!snapshot_is_in(profile))
        return;
    int64_t time = levels_time(profile);
    if (profile->time_nanos > 0 && profile->duration_nanos >= 0 && time > profile->duration_nanos)
        profile->time_nanos = time - profile->duration_nanos;
    // The hidden ones tell of readings and peaks, which only profd reads.
    size_t kept = 0;
    VEC_FOREACH (comment, &profile->comments) {
        if (*profile_string(profile, *comment) != '#')
            profile->comments.items[kept++] = *comment;
    }
    profile->comments.count = kept;
}

int64_t snapshot_time(const struct profile *profile)
{
    int64_t start = profile->time_nanos;
    return start > 0 ? start + MIN(MAX(profile->duration_nanos, 0), INT64_MAX - start) : start;
}

static bool has_value(const struct profile *profile, size_t sample, void *columns)
{
    VEC_FOREACH (column, (column_list *)columns) {
        if (profile_values(profile, sample)[*column])
            return true;
    }
    return false;
}

// In place, since no value moves to a later position.
static void keep_columns(struct profile *profile, const column_list *columns)
{
    size_t kept = 0;
    for (size_t sample = 0; sample < profile_sample_count(profile); sample++) {
        VEC_FOREACH (column, columns)
            profile->values.items[kept++] = profile_values(profile, sample)[*column];
    }
    profile->values.count = kept;
    for (size_t i = 0; i < columns->count; i++)
        profile->sample_types.items[i] = profile->sample_types.items[columns->items[i]];
    profile->sample_types.count = columns->count;
    profile->default_sample_type = 0;
}

struct profile *snapshot_part(const struct profile *profile, bool of_levels)
{
    AUTO_FREE column_list columns = {0};
    for (size_t column = 0; column < profile->sample_types.count; column++) {
        if (snapshot_has_column(profile, column) == of_levels)
            vec_push(&columns, column);
    }
    struct merge_options options = {.keep_sample = has_value, .context = &columns};
    CLEANUP(profile_freep) struct profile *part = profile_copy(profile, &options);
    keep_columns(part, &columns);
    if (of_levels) {
        part->time_nanos = snapshot_time(profile);
        part->duration_nanos = 0;
    }
    return profile_sample_count(part) ? TAKE_PTR(part) : NULL;
}
