#include "report/kills.h"

#include "report/call_tree.h"

static struct profile_label label_of(const struct profile *profile, const char *key)
{
    const struct profile_label *label =
        profile_sample_count(profile)
            ? profile_find_label(profile, profile_sample(profile, 0)->labels, key)
            : NULL;
    return label ? *label : (struct profile_label){0};
}

struct oom_kill oom_kill_of(const struct profile *profile)
{
    struct oom_kill victim = {
        .comm = profile_string(profile, label_of(profile, "comm").text),
        .service = profile_string(profile, label_of(profile, PROFILE_SERVICE_LABEL).text),
        .pid = label_of(profile, "pid").number};
    for (size_t i = 0; profile->sample_types.count && i < profile_sample_count(profile); i++)
        victim.bytes = bounded_sum(victim.bytes, *profile_values(profile, i));
    return victim;
}
