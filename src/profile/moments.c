#include "profile/moments.h"

#include "base/clock.h"

#define FIRST_STEP ((int64_t)MILLISECOND)
// Joining cannot go below an instant and a span for each sample, so the limit grows by twice that.
#define MOMENTS_FOR_EACH_SAMPLE 4

int moment_compare(const void *a, const void *b)
{
    const struct profile_moment *left = a, *right = b;
    return COMPARE(left->tid, right->tid)       ?:
           COMPARE(left->time, right->time)     ?:
           COMPARE(left->span, right->span)     ?:
           COMPARE(left->sample, right->sample);
}

size_t moments_limit(size_t sample_count)
{
    return PROFILE_MAX_MOMENTS + MOMENTS_FOR_EACH_SAMPLE * sample_count;
}

// The moments of one thread that begin in one step. Those before the profile are in its first.
struct cell {
    struct profile_moment *first, *end;
    int64_t end_time;
};

static struct cell cell_at(struct profile_moment *first, const struct profile_moment *end,
                           int64_t step)
{
    struct cell cell = {first, first, (MAX(first->time, 0) / step + 1) * step};
    while (cell.end < end && cell.end->tid == first->tid && cell.end->time < cell.end_time)
        cell.end++;
    return cell;
}

static bool is_span_within(const struct profile_moment *moment, struct cell cell)
{
    return moment->span && moment->time + moment->span <= cell.end_time;
}

static void join(struct profile_moment *into, const struct profile_moment *moment)
{
    into->count = moment_sum(into->count, moment->count);
    into->value = moment_sum(into->value, moment->value);
    into->span = MIN(into->span + moment->span, MOMENT_MAX_TIME);
    if (!moment->span && into->count)
        into->time += moment_share(moment->time - into->time, moment->count, into->count);
}

// Joined spans would overlap where they began, so they are put in a row from `start` to `end`.
static void lay_out_spans(struct cell cell, int64_t start, int64_t end)
{
    int64_t total = 0, passed = 0;
    for (struct profile_moment *moment = cell.first; moment < cell.end; moment++)
        total = moment_sum(total, moment->span);
    for (struct profile_moment *moment = cell.first; moment < cell.end; moment++) {
        if (!moment->span)
            continue;
        moment->time = start + moment_share(end - start, passed, total);
        passed = moment_sum(passed, moment->span);
        int64_t room = start + moment_share(end - start, passed, total) - moment->time;
        moment->span = MIN(moment->span, room);
    }
}

// `places` has, for each sample, where its latest instant and span went. Returns the new end of
// the output, which begins at `out` and never passes the input.
static struct profile_moment *join_cell(struct cell cell, struct profile_moment *out,
                                        struct profile_moment *(*places)[2])
{
    AUTO_VEC(struct profile_moment) crossing = {0};
    struct cell joined = {out, out, cell.end_time};
    int64_t start = INT64_MAX, end = INT64_MIN;
    bool has_joined_spans = false;
    for (const struct profile_moment *moment = cell.first; moment < cell.end; moment++) {
        bool is_span = is_span_within(moment, cell);
        if (moment->span && !is_span) {
            vec_push(&crossing, *moment);
            continue;
        }
        if (is_span) {
            start = MIN(start, moment->time);
            end = MAX(end, moment->time + moment->span);
        }
        struct profile_moment **place = &places[moment->sample][is_span];
        if (*place && *place >= out) {
            join(*place, moment);
            has_joined_spans |= is_span;
        } else {
            *place = joined.end++;
            **place = *moment;
        }
    }
    if (has_joined_spans)
        lay_out_spans(joined, start, end);
    VEC_FOREACH (moment, &crossing)
        *joined.end++ = *moment;
    return joined.end;
}

// They stay in order of thread and step, which is enough for a step that is twice as long.
static void join_all(struct profile *profile, int64_t step)
{
    AUTO_FREE void *places =
        xcalloc(profile_sample_count(profile), sizeof(struct profile_moment *[2]));
    struct profile_moment *first = profile->moments.items, *out = first;
    const struct profile_moment *end = first + profile->moments.count;
    for (struct profile_moment *next = first; next < end;) {
        struct cell cell = cell_at(next, end, step);
        out = join_cell(cell, out, places);
        next = cell.end;
    }
    profile->moments.count = out - first;
    profile->moment_step = step;
}

void moments_coarsen(struct profile *profile)
{
    size_t wanted = moments_limit(profile_sample_count(profile)) / 2;
    int64_t end = 0, first_step = MAX(profile->moment_step, FIRST_STEP);
    VEC_FOREACH (moment, &profile->moments)
        end = MAX(end, moment->time + moment->span);

    // Threads that come and go by the thousand, and share samples, are not joined by any step.
    struct intern pairs = {0};
    VEC_FOREACH (moment, &profile->moments)
        intern_add_record(&pairs, (uint32_t[]){moment->sample, moment->tid}, sizeof(uint32_t[2]));
    if (2 * intern_count(&pairs) > wanted) {
        VEC_FOREACH (moment, &profile->moments)
            moment->tid = 0;
    }
    intern_free(&pairs);

    vec_sort(&profile->moments, moment_compare);
    for (int64_t step = first_step; profile->moments.count > wanted; step *= 2) {
        join_all(profile, step);
        if (step > end)
            break;
    }
}

struct tally {
    int64_t whole[2], passed[2], given[2], moment_count;
};

static void time_the_untimed(struct profile *profile)
{
    AUTO_FREE bool *is_timed = xcalloc(profile_sample_count(profile), sizeof(*is_timed));
    VEC_FOREACH (moment, &profile->moments)
        is_timed[moment->sample] = true;
    int64_t span = MIN(MAX(profile->duration_nanos, 0), MOMENT_MAX_TIME / 2);
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        const int64_t *values = profile_values(profile, i);
        if (!is_timed[i] && (values[0] || values[profile->sample_types.count - 1]))
            profile_add_moment(profile, (struct profile_moment){.span = span, .sample = i});
    }
}

void moments_settle(struct profile *profile)
{
    time_the_untimed(profile);
    AUTO_FREE struct tally *tallies = xcalloc(profile_sample_count(profile), sizeof(*tallies));
    VEC_FOREACH (moment, &profile->moments) {
        struct tally *tally = &tallies[moment->sample];
        tally->whole[0] = moment_sum(tally->whole[0], moment->count);
        tally->whole[1] = moment_sum(tally->whole[1], moment->value);
        tally->moment_count++;
    }
    VEC_FOREACH (moment, &profile->moments) {
        struct tally *tally = &tallies[moment->sample];
        int64_t *parts[] = {&moment->count, &moment->value};
        for (size_t i = 0; i < MIN(profile->sample_types.count, ARRAY_SIZE(parts)); i++) {
            tally->passed[i] = moment_sum(tally->passed[i], tally->whole[i] ? *parts[i] : 1);
            int64_t due = moment_share(MAX(profile_values(profile, moment->sample)[i], 0),
                                       tally->passed[i], tally->whole[i] ?: tally->moment_count);
            *parts[i] = due - tally->given[i];
            tally->given[i] = due;
        }
    }
}
