#include "output/upload/links.h"

#include "base/text.h"

static bool read_id(const struct profile *profile, const struct profile_label *label,
                    struct link *link)
{
    const char *key = profile_string(profile, label->key),
               *text = profile_string(profile, label->text);
    if (text_equal(key, TRACE_ID_LABEL))
        return trace_id_parse(text, strlen(text), link->trace_id, TRACE_ID_SIZE);
    return text_equal(key, SPAN_ID_LABEL) &&
           trace_id_parse(text, strlen(text), link->span_id, SPAN_ID_SIZE);
}

bool link_is_label(const struct profile *profile, const struct profile_label *label)
{
    struct link link;
    return read_id(profile, label, &link);
}

bool link_of(const struct profile *profile, uint32_t label_set, struct link *link)
{
    static const struct link none;
    size_t count;
    const struct profile_label *labels = profile_labels(profile, label_set, &count);
    *link = none;
    for (size_t i = 0; i < count; i++) {
        struct link read = *link;
        if (read_id(profile, &labels[i], &read))
            *link = read;
    }
    return memcmp(link, &none, sizeof(none)) != 0;
}

struct series_index series_index_of(const struct profile *profile)
{
    struct series_index index = {0};
    AUTO_VEC(struct profile_label) kept = {0};
    for (size_t set = 0, count; set < intern_count(&profile->label_sets); set++) {
        const struct profile_label *labels = profile_labels(profile, set, &count);
        kept.count = 0;
        for (size_t i = 0; i < count; i++) {
            if (!link_is_label(profile, &labels[i]))
                vec_push(&kept, labels[i]);
        }
        uint32_t series =
            intern_add_record(&index.labels, kept.items, kept.count * sizeof(*kept.items));
        vec_push(&index.of_set, series);
        if (series == index.first_set.count)
            vec_push(&index.first_set, set);
    }
    return index;
}

void series_index_free(struct series_index *index)
{
    intern_free(&index->labels);
    vec_free(&index->of_set);
    vec_free(&index->first_set);
}
