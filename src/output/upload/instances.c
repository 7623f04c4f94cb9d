#include "output/upload/instances.h"

#include "base/text.h"

static const char *const instance_keys[] = {"container_id", "pod_uid", "pod", "image"};
// A pod's service is made of these, so beside its name they make no more series.
static const char *const service_keys[] = {"namespace", "workload", "container"};

static const char *text_of(const struct profile *profile, uint32_t label_set, const char *key)
{
    const struct profile_label *label = profile_find_label(profile, label_set, key);
    return label && label->text ? profile_string(profile, label->text) : NULL;
}

static const char *instance_of(const struct profile *profile, uint32_t label_set)
{
    return text_of(profile, label_set, "container_id") ?: text_of(profile, label_set, "pod_uid");
}

void instances_count(struct quota *quota, const struct profile *profile, bool is_repeat)
{
    // By the profile's own time, so that a backlog is judged as it would have been then.
    quota_set_time(quota, MIN((uint64_t)profile->time_nanos, clock_realtime()));
    size_t types = profile->sample_types.count, sets = intern_count(&profile->label_sets);
    if (!types)
        return;
    const char *unit = profile_string(profile, profile->sample_types.items[types - 1].unit);
    uint64_t factor = text_equal(unit, "nanoseconds") ? 1 : QUOTA_TIME_OF_EVENT;
    // Holding memory takes no time, and every container holds some.
    if (text_equal(unit, "bytes"))
        factor = 0;
    AUTO_FREE uint64_t *times = xcalloc(sets, sizeof(*times));
    for (size_t i = 0; i < profile_sample_count(profile); i++)
        times[profile_sample(profile, i)->labels] +=
            (uint64_t)MAX(profile_values(profile, i)[types - 1], 0) * factor;
    for (size_t set = 0; set < sets; set++) {
        const char *instance = instance_of(profile, set);
        if (instance)
            quota_spend(quota, instance, is_repeat ? 0 : times[set]);
    }
}

bool instances_hide(const struct quota *quota, const struct profile *profile, uint32_t label_set,
                    const char *key)
{
    bool is_of_service = text_is_among(key, service_keys, ARRAY_SIZE(service_keys));
    if (!is_of_service && !text_is_among(key, instance_keys, ARRAY_SIZE(instance_keys)))
        return false;
    const char *instance = instance_of(profile, label_set);
    if (!instance || quota_admits(quota, instance))
        return false;
    const char *service = text_of(profile, label_set, PROFILE_SERVICE_LABEL);
    return !is_of_service || !service || !strchr(service, '/');
}
