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

// Empties the table of samples, for the caller to fill from the moments, and gives the old one.
static struct intern take_samples(struct profile *profile)
{
    assert(profile->has_moments && profile->sample_types.count <= MOMENT_VALUES);
    moments_settle(profile);
    struct intern samples = profile->samples;
    profile->samples = (struct intern){0};
    profile->values.count = 0;
    return samples;
}

static void put_back(struct profile *profile, struct profile_sample sample,
                     struct profile_moment *moment)
{
    moment->sample = profile_add_sample(profile, sample, (int64_t[]){moment->count, moment->value});
}

static struct profile_sample sample_in(const struct intern *samples, uint32_t index)
{
    return *(const struct profile_sample *)intern_bytes(samples, index);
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

void profile_cut(struct profile *profile, int64_t from, int64_t to)
{
    int64_t end = profile_end(profile), start = MIN(MAX(from, 0), end);
    CLEANUP(intern_free) struct intern samples = take_samples(profile);
    profile->time_nanos = moment_sum(profile->time_nanos, start);
    profile->duration_nanos = MAX(MIN(to, end), start) - start;
    size_t kept = 0;
    VEC_FOREACH (moment, &profile->moments) {
        // What lies just outside of the profile belongs to the slice at that end.
        if (!profile->duration_nanos ||
            !cut(moment, from > 0 ? from : INT64_MIN, to < end ? to : INT64_MAX))
            continue;
        moment->time -= start;
        put_back(profile, sample_in(&samples, moment->sample), moment);
        profile->moments.items[kept++] = *moment;
    }
    profile->moments.count = kept;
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
    struct profile *copy = profile_copy(profile, &(struct merge_options){.keeps_moments = true});
    if (!copy->has_moments)
        return copy;
    CLEANUP(intern_free) struct intern samples = take_samples(copy);
    VEC_FOREACH (moment, &copy->moments) {
        struct profile_sample sample = sample_in(&samples, moment->sample);
        sample.labels = with_tid(copy, sample.labels, moment->tid);
        put_back(copy, sample, moment);
    }
    return copy;
}
