#include "profile/peaks.h"

#include <inttypes.h>

#include "base/text.h"
#include "profile/display.h"

// Those that have fallen the furthest. They take about 1 KiB of a file.
#define MAX_DESCRIBED_SERVICES 64

void peaks_free(struct peaks *peaks)
{
    intern_free(&peaks->services);
    vec_free(&peaks->of_services);
}

static int64_t *peak_of(struct peaks *peaks, const char *service)
{
    uint32_t id = intern_add(&peaks->services, service, strlen(service));
    vec_pad_with_zeros(&peaks->of_services, id + 1);
    return &peaks->of_services.items[id];
}

static void add_capped(int64_t *sum, int64_t more)
{
    *sum += MIN(MAX(more, 0), INT64_MAX - *sum);
}

// "#peak BYTES" is of all, and "#peak BYTES SERVICE" of one.
static void read_comment(struct peaks *peaks, const char *comment)
{
    const char *number = text_after(comment, PEAKS_COMMENT);
    if (!number)
        return;
    char *rest;
    int64_t bytes = strtoll(number, &rest, 10);
    int64_t *peak = *rest ? peak_of(peaks, rest + 1) : &peaks->total;
    *peak = MAX(*peak, bytes);
}

void peaks_add(struct peaks *peaks, const struct profile *profile)
{
    int column = profile_choose_type(profile, "inuse_space", NULL);
    if (column < 0)
        return;
    CLEANUP(peaks_free) struct peaks own = {0};
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        const struct profile_label *label =
            profile_find_label(profile, profile_sample(profile, i)->labels, PROFILE_SERVICE_LABEL);
        int64_t bytes = profile_values(profile, i)[column];
        add_capped(peak_of(&own, profile_string(profile, label ? label->text : 0)), bytes);
        add_capped(&own.total, bytes);
    }
    VEC_FOREACH (id, &profile->comments)
        read_comment(&own, profile_string(profile, *id));
    peaks->total = MAX(peaks->total, own.total);
    for (size_t id = 0; id < own.of_services.count; id++) {
        int64_t *peak = peak_of(peaks, intern_bytes(&own.services, id));
        *peak = MAX(*peak, own.of_services.items[id]);
    }
}

struct fall {
    int64_t bytes;
    uint32_t service;
};

static int compare_falls(const void *left, const void *right)
{
    const struct fall *a = left, *b = right;
    return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->service, b->service);
}

void peaks_describe(const struct peaks *peaks, struct profile *profile)
{
    CLEANUP(peaks_free) struct peaks own = {0};
    peaks_add(&own, profile);
    if (peaks->total > own.total)
        profile_add_comment(profile, PEAKS_COMMENT "%" PRId64, peaks->total);
    AUTO_VEC(struct fall) falls = {0};
    for (uint32_t id = 0; id < peaks->of_services.count; id++) {
        int64_t last = *peak_of(&own, intern_bytes(&peaks->services, id));
        if (peaks->of_services.items[id] > last)
            vec_push(&falls, {.bytes = peaks->of_services.items[id] - last, .service = id});
    }
    vec_sort(&falls, compare_falls);
    falls.count = MIN(falls.count, MAX_DESCRIBED_SERVICES);
    VEC_FOREACH (fall, &falls)
        profile_add_comment(profile, PEAKS_COMMENT "%" PRId64 " %s",
                            peaks->of_services.items[fall->service],
                            (const char *)intern_bytes(&peaks->services, fall->service));
}
