#include "recorder/program_labels.h"

#include "base/text.h"
#include "base/trace_id.h"
#include "process/labels.h"
#include "sample/probe_source.h"

// All that profd sets anywhere, as a process that lacks one must not be able to supply it.
static const char *const reserved_keys[] = {
    "host",
    "exe",
    "pid",
    "tid",
    "comm",
    "thread_name",
    "probe",
    PROBE_LABEL,
    PROBE_SITE_LABEL,
    PROFILE_CALL_LABEL,
    "attribution",
    SERVICE_LABEL,
    SERVICE_VERSION_LABEL,
    CGROUP_LABEL,
    UNIT_LABEL,
    CONTAINER_ID_LABEL,
    CONTAINER_LABEL,
    IMAGE_LABEL,
    POD_UID_LABEL,
    POD_LABEL,
    NAMESPACE_LABEL,
    WORKLOAD_LABEL,
    PROFILE_STATE_LABEL,
    PROFILE_TASK_LABEL,
    TRACE_ID_LABEL,
    SPAN_ID_LABEL,
};

bool program_labels_reserve(const char *key)
{
    return text_is_among(key, reserved_keys, ARRAY_SIZE(reserved_keys)) || strstr(key, "::") ||
           *key == '_';
}

void program_labels_free(struct program_labels *labels)
{
    intern_free(&labels->keys);
    intern_free(&labels->pairs);
    *labels = (struct program_labels){0};
}

bool program_labels_admit(struct program_labels *labels, struct profile *profile,
                          const struct own_label *label, struct profile_label *out)
{
    uint32_t key = intern_find(&labels->keys, label->key, strlen(label->key));
    if (key == INTERN_NONE) {
        if (intern_count(&labels->keys) == MAX_PROGRAM_KEYS)
            return false;
        key = intern_add(&labels->keys, label->key, strlen(label->key));
    }
    uint32_t pair[] = {key, intern_find(&profile->strings, label->value, strlen(label->value))};
    if (intern_find(&labels->pairs, pair, sizeof(pair)) == INTERN_NONE) {
        if (labels->value_counts[key] == MAX_VALUES_OF_KEY)
            return false;
        labels->value_counts[key]++;
        pair[1] = profile_add_string(profile, label->value);
        intern_add_record(&labels->pairs, pair, sizeof(pair));
    }
    *out = (struct profile_label){.key = profile_add_string(profile, label->key),
                                  .text = pair[1],
                                  .unit = profile_add_string(profile, PROFILE_PROGRAM_LABEL_UNIT)};
    return true;
}
