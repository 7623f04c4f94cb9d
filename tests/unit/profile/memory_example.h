// Small memory profiles for tests.
#pragma once

#include "base/clock.h"
#include "base/text.h"
#include "profile/kind.h"
#include "profile/levels.h"

// The times are in milliseconds.
static inline struct profile *memory_profile(enum profile_kind kind, int64_t since, int64_t until)
{
    struct profile *profile = profile_new();
    kind_describe(&KINDS[kind], profile);
    profile->time_nanos = since * (int64_t)MILLISECOND;
    profile->duration_nanos = (until - since) * (int64_t)MILLISECOND;
    return profile;
}

struct memory_sample {
    const char *host, *service, *function; // the first two may be NULL
    int64_t pid, allocated, held;
};

static inline void memory_add(struct profile *profile, struct memory_sample added)
{
    AUTO_VEC(struct profile_label) labels = {0};
    if (added.host)
        vec_push(&labels, {.key = profile_add_string(profile, "host"),
                           .text = profile_add_string(profile, added.host)});
    if (added.service)
        vec_push(&labels, {.key = profile_add_string(profile, PROFILE_SERVICE_LABEL),
                           .text = profile_add_string(profile, added.service)});
    if (added.pid)
        vec_push(&labels, {.key = profile_add_string(profile, "pid"), .number = added.pid});
    uint32_t location = profile_add_named_location(profile, added.function);
    struct profile_sample sample = {profile_add_stack(profile, &location, 1),
                                    profile_add_label_set(profile, labels.items, labels.count)};
    // One object for each byte, in a kind that counts them.
    int64_t values[MAX_KIND_VALUES];
    for (size_t i = 0; i < profile->sample_types.count; i++)
        values[i] = type_is_level(profile_string(profile, profile->sample_types.items[i].type))
                        ? added.held
                        : added.allocated;
    profile_add_sample(profile, sample, values);
}

// Of the samples that agree with those fields of `wanted` that are set. The values are ignored.
static inline struct memory_sample memory_sum(const struct profile *profile,
                                              struct memory_sample wanted)
{
    for (size_t i = 0, depth; i < profile_sample_count(profile); i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        const struct profile_label *host = profile_find_label(profile, sample->labels, "host");
        const struct profile_label *pid = profile_find_label(profile, sample->labels, "pid");
        const struct profile_location *leaf =
            profile_location(profile, *profile_stack(profile, sample->stack, &depth));
        const struct profile_function *function =
            profile_function(profile, profile->lines.items[leaf->first_line].function);
        if ((wanted.host && !text_equal(wanted.host, profile_string(profile, host->text))) ||
            (wanted.pid && wanted.pid != pid->number) ||
            (wanted.function &&
             !text_equal(wanted.function, profile_string(profile, function->name))))
            continue;
        wanted.allocated += profile_values(profile, i)[0];
        wanted.held += profile_values(profile, i)[profile->sample_types.count - 1];
    }
    return wanted;
}

static inline int64_t memory_held(const struct profile *profile, const char *function)
{
    return memory_sum(profile, (struct memory_sample){.function = function}).held;
}

static inline int64_t memory_allocated(const struct profile *profile, const char *function)
{
    return memory_sum(profile, (struct memory_sample){.function = function}).allocated;
}
