#include "recorder/service_names.h"

#include "base/text.h"

struct service_names {
    struct quota units, executables;
};

struct service_names *service_names_new(void)
{
    struct service_names *names = NEW(struct service_names);
    names->units.free_keys = FREE_UNIT_NAMES;
    names->executables.free_keys = FREE_EXECUTABLE_NAMES;
    return names;
}

void service_names_free(struct service_names *names)
{
    quota_free(&names->units);
    quota_free(&names->executables);
    free(names);
}

void service_names_count(struct service_names *names, const struct batch *batch, uint64_t now)
{
    quota_set_time(&names->units, now);
    quota_set_time(&names->executables, now);
    AUTO_FREE uint64_t *times = xcalloc(intern_count(&batch->threads), sizeof(*times));
    for (size_t i = 0; i < intern_count(&batch->samples); i++) {
        const int64_t *values = batch->values.items[i].values;
        times[batch_sample(batch, i)->thread] +=
            values[1] > 0 ? (uint64_t)values[1] : values[0] * QUOTA_TIME_OF_EVENT;
    }
    for (size_t i = 0; i < intern_count(&batch->threads); i++) {
        const struct process_labels *labels = batch_thread(batch, i)->labels;
        quota_spend(labels->is_unit ? &names->units : &names->executables,
                    label_list_find(&labels->list, SERVICE_LABEL), times[i]);
    }
}

const char *service_names_shown(const struct service_names *names, const char *name)
{
    return quota_admits(&names->units, name) || quota_admits(&names->executables, name) ||
                   text_equal(name, KERNEL_SERVICE)
               ? name
               : OTHER_SERVICE;
}
