#include "profile/slice.h"

#include "base/clock.h"
#include "profile/merge.h"
#include "profile/moments.h"

#define TID_LABEL "tid"
// The last samples of a recording may come this long after its duration was read off the clock.
#define MAX_OVERRUN ((int64_t)(50 * MILLISECOND))

int64_t profile_end(const struct profile *profile)
{
    int64_t end = MIN(MAX(profile->duration_nanos, 1), MOMENT_MAX_TIME), last = 0;
    VEC_FOREACH (moment, &profile->moments)
        last = MAX(last, moment->time + MAX(moment->span, 1));
    return last > end + MAX_OVERRUN ? last : end;
}

// Shares all else with the profile, which must outlive it. Its samples come from its moments.
static struct profile view_of(const struct profile *profile)
{
    struct profile view = *profile;
    view.samples = (struct intern){0};
    memset(&view.values, 0, sizeof(view.values));
    memset(&view.moments, 0, sizeof(view.moments));
    return view;
}

static void view_free(struct profile *view)
{
    intern_free(&view->samples);
    vec_free(&view->values);
    vec_free(&view->moments);
}

static void add_with_moment(struct profile *view, struct profile_sample sample,
                            struct profile_moment moment)
{
    assert(view->sample_types.count <= MOMENT_VALUES);
    moment.sample = profile_add_sample(view, sample, (int64_t[]){moment.count, moment.value});
    vec_push(&view->moments, moment);
}

// All of the profile's values as moments. Those of a sample that has none last from start to end.
static struct profile_moment *all_moments(const struct profile *profile, size_t *count)
{
    VEC(struct profile_moment) all = {0};
    vec_append(&all, profile->moments.items, profile->moments.count);
    AUTO_FREE bool *is_timed = xcalloc(profile_sample_count(profile), sizeof(*is_timed));
    VEC_FOREACH (moment, &all)
        is_timed[moment->sample] = true;
    int64_t end = profile_end(profile);
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        const int64_t *values = profile_values(profile, i);
        if (!is_timed[i])
            vec_push(&all, {.span = end,
                            .count = MAX(values[0], 0),
                            .value = profile->sample_types.count > 1 ? MAX(values[1], 0) : 0,
                            .sample = i});
    }
    *count = all.count;
    return all.items;
}

// False if nothing of it lies in the range.
static bool cut(struct profile_moment *moment, int64_t from, int64_t to)
{
    int64_t start = moment->time, end = start + moment->span;
    if (start >= to || (moment->span ? end <= from : start < from))
        return false;
    if (!moment->span)
        return true;
    moment->time = MAX(start, from);
    moment->count = start < from ? 0 : moment->count;
    moment->value = moment_share(moment->value, MIN(end, to) - start, moment->span) -
                    moment_share(moment->value, moment->time - start, moment->span);
    moment->span = MIN(end, to) - moment->time;
    return true;
}

struct profile *profile_slice(const struct profile *profile, int64_t from, int64_t to)
{
    assert(profile->has_moments && from < to);
    int64_t end = profile_end(profile), start = MIN(MAX(from, 0), end);
    CLEANUP(view_free) struct profile view = view_of(profile);
    view.time_nanos = moment_sum(MAX(profile->time_nanos, 0), start);
    view.duration_nanos = MAX(MIN(to, end) - start, 0);
    size_t count;
    AUTO_FREE struct profile_moment *moments = all_moments(profile, &count);
    // What lies just outside of the profile belongs to the slice at that end.
    for (size_t i = 0; i < count && view.duration_nanos; i++) {
        if (!cut(&moments[i], from > 0 ? from : INT64_MIN, to < end ? to : INT64_MAX))
            continue;
        moments[i].time -= start;
        add_with_moment(&view, *profile_sample(profile, moments[i].sample), moments[i]);
    }
    return profile_copy(&view, &(struct merge_options){.keeps_moments = true});
}

static uint32_t with_tid(struct profile *profile, uint32_t label_set, uint32_t tid)
{
    if (!tid || profile_find_label(profile, label_set, TID_LABEL))
        return label_set;
    size_t count;
    const struct profile_label *labels = profile_labels(profile, label_set, &count);
    AUTO_VEC(struct profile_label) more = {0};
    vec_append(&more, labels, count);
    vec_push(&more, {.key = profile_add_string(profile, TID_LABEL), .number = tid});
    return profile_add_label_set(profile, more.items, more.count);
}

struct profile *profile_split_threads(const struct profile *profile)
{
    assert(profile->has_moments);
    const struct merge_options options = {.keeps_moments = true};
    CLEANUP(profile_freep) struct profile *copy = profile_copy(profile, &options);
    size_t count;
    AUTO_FREE struct profile_moment *moments = all_moments(copy, &count);
    AUTO_FREE uint32_t *label_sets = xcalloc(count, sizeof(*label_sets));
    for (size_t i = 0; i < count; i++)
        label_sets[i] =
            with_tid(copy, profile_sample(copy, moments[i].sample)->labels, moments[i].tid);
    CLEANUP(view_free) struct profile view = view_of(copy);
    for (size_t i = 0; i < count; i++) {
        struct profile_sample sample = {profile_sample(copy, moments[i].sample)->stack,
                                        label_sets[i]};
        add_with_moment(&view, sample, moments[i]);
    }
    return profile_copy(&view, &options);
}
