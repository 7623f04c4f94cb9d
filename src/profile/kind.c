#include "profile/kind.h"

#include <assert.h>

#include "base/text.h"

const struct kind KINDS[KIND_COUNT] = {
    [KIND_CPU] = {.name = "cpu",
                  .values = {{"samples", "count"}, {"cpu", "nanoseconds"}},
                  .main_value = 1,
                  .metric = "process_cpu",
                  .is_periodic = true,
                  .if_empty = "was the target idle? else record for longer, or raise --frequency"},
    [KIND_OFF_CPU] = {.name = "off-cpu",
                      .values = {{"waits", "count"}, {"off_cpu", "nanoseconds"}},
                      .main_value = 1,
                      .metric = "off_cpu",
                      .if_empty = "does the target ever wait?"},
    [KIND_PROBE] = {.name = "probe",
                    .values = {{"calls", "count"}, {"duration", "nanoseconds"}},
                    .main_value = 1,
                    .metric = "probe",
                    .if_empty = "does the target get there, and in this very file?"},
};

size_t kind_value_count(const struct kind *kind)
{
    size_t count = 0;
    while (count < MAX_KIND_VALUES && kind->values[count].type)
        count++;
    return count;
}

void kind_describe(const struct kind *kind, struct profile *profile)
{
    assert(!profile->sample_types.count && kind->main_value < kind_value_count(kind));
    for (size_t i = 0; i < kind_value_count(kind); i++)
        profile_add_sample_type(profile, kind->values[i].type, kind->values[i].unit);
    profile->period_type = profile->sample_types.items[kind->main_value];
}

static bool has_values_of(const struct profile *profile, const struct kind *kind)
{
    if (profile->sample_types.count != kind_value_count(kind))
        return false;
    const struct kind_value *wanted = kind->values;
    VEC_FOREACH (value, &profile->sample_types) {
        if (!text_equal(profile_string(profile, value->type), wanted->type) ||
            !text_equal(profile_string(profile, value->unit), wanted->unit))
            return false;
        wanted++;
    }
    return true;
}

const struct kind *kind_of(const struct profile *profile)
{
    for (size_t i = 0; i < KIND_COUNT; i++) {
        if (has_values_of(profile, &KINDS[i]))
            return &KINDS[i];
    }
    return NULL;
}
