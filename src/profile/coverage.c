#include "profile/coverage.h"

void coverage_free(struct coverage *coverage)
{
    vec_free(&coverage->spans);
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct time_span *)a)->start, ((const struct time_span *)b)->start);
}

static void join(struct coverage *coverage)
{
    vec_sort(&coverage->spans, compare_starts);
    struct time_span *joined = coverage->spans.items;
    size_t count = 0;
    VEC_FOREACH (span, &coverage->spans) {
        if (count && span->start <= joined[count - 1].end)
            joined[count - 1].end = MAX(joined[count - 1].end, span->end);
        else
            joined[count++] = *span;
    }
    coverage->spans.count = coverage->joined_count = count;
}

static int64_t capped_sum(int64_t a, int64_t b)
{
    return a + MIN(b, INT64_MAX - a);
}

void coverage_add(struct coverage *coverage, const struct profile *profile)
{
    int64_t start = profile->time_nanos, duration = MAX(profile->duration_nanos, 0);
    if (start > 0)
        vec_push(&coverage->spans, {start, capped_sum(start, duration)});
    else
        coverage->undated = capped_sum(coverage->undated, duration);
    if (coverage->spans.count > 2 * coverage->joined_count)
        join(coverage);
}

int64_t coverage_start(struct coverage *coverage)
{
    join(coverage);
    return coverage->spans.count ? coverage->spans.items[0].start : 0;
}

int64_t coverage_duration(struct coverage *coverage)
{
    join(coverage);
    int64_t duration = coverage->undated;
    VEC_FOREACH (span, &coverage->spans)
        duration = capped_sum(duration, span->end - span->start);
    return duration;
}
