#include "recorder/sample_labels.h"

#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "recorder/service_names.h"

struct given_label {
    char *key;
    const char *value; // within the key's allocation
};

struct sample_labels {
    const struct source *source;
    VEC(struct given_label) given;
    struct service_names *services;
    char host[HOST_NAME_MAX + 1];
    struct intern threads;         // samples of this batch, without their stacks
    VEC(uint32_t) label_sets;      // for each of them
    VEC(struct profile_label) set; // in the making
};

struct sample_labels *sample_labels_new(const string_list *given, const struct source *source)
{
    struct sample_labels *labels = NEW(struct sample_labels);
    labels->source = source;
    labels->services = service_names_new();
    VEC_FOREACH (text, given) {
        char *value = xstrdup(*text), *key = strsep(&value, "=");
        vec_push(&labels->given, {key, value});
    }
    return labels;
}

void sample_labels_free(struct sample_labels *labels)
{
    VEC_FOREACH (label, &labels->given)
        free(label->key);
    vec_free(&labels->given);
    vec_free(&labels->label_sets);
    vec_free(&labels->set);
    intern_free(&labels->threads);
    service_names_free(labels->services);
    free(labels);
}

void sample_labels_begin(struct sample_labels *labels, const struct batch *batch)
{
    service_names_count(labels->services, batch, clock_monotonic());
    intern_free(&labels->threads);
    labels->label_sets.count = 0;
    gethostname(labels->host, sizeof(labels->host) - 1);
}

static void set_label(struct sample_labels *labels, struct profile *profile, const char *key,
                      const char *value)
{
    if (text_is_empty(value))
        return;
    struct profile_label label = {.key = profile_add_string(profile, key),
                                  .text = profile_add_string(profile, value)};
    VEC_FOREACH (earlier, &labels->set) {
        if (earlier->key == label.key) {
            *earlier = label;
            return;
        }
    }
    vec_push(&labels->set, label);
}

static uint32_t make_label_set(struct sample_labels *labels, struct profile *profile,
                               const struct batch *batch, const struct batch_sample *sample)
{
    const struct batch_owner *owner = &batch->owners.items[sample->owner];
    labels->set.count = 0;
    set_label(labels, profile, "host", labels->host);
    VEC_FOREACH (label, &owner->labels->list) {
        bool is_service = text_equal(label->key, SERVICE_LABEL);
        set_label(labels, profile, label->key,
                  is_service ? service_names_shown(labels->services, label->value) : label->value);
    }
    vec_push(&labels->set, {.key = profile_add_string(profile, "pid"), .number = owner->pid});
    set_label(labels, profile, "comm", sample->comm);
    set_label(labels, profile, "thread_name", sample->thread_name);
    VEC_FOREACH (label, &labels->given)
        set_label(labels, profile, label->key, label->value);
    const struct source *source = labels->source;
    if (source->tag_key)
        set_label(labels, profile, source->tag_key,
                  source->operations->tag_text(source, sample->tag));
    return profile_add_label_set(profile, labels->set.items, labels->set.count);
}

uint32_t sample_labels_of(struct sample_labels *labels, struct profile *profile,
                          const struct batch *batch, const struct batch_sample *sample)
{
    struct batch_sample thread = *sample;
    thread.stack = 0;
    uint32_t id = intern_add(&labels->threads, &thread, sizeof(thread));
    if (id == labels->label_sets.count)
        vec_push(&labels->label_sets, make_label_set(labels, profile, batch, sample));
    return labels->label_sets.items[id];
}
