#include "process/labels.h"

#include <assert.h>
#include <xxhash.h>

#include "base/text.h"

// An image's name has up to 255 bytes, and then a tag and a digest.
#define MAX_NAME_LENGTH 512

static struct label *find(const label_list *list, const char *key)
{
    VEC_FOREACH (label, list) {
        if (text_equal(label->key, key))
            return label;
    }
    return NULL;
}

void label_list_set(label_list *list, const char *key, const char *value)
{
    if (text_is_empty(value))
        return;
    struct label *earlier = find(list, key), label = {.key = key, .value = xstrdup(value)};
    if (earlier) {
        free(earlier->value);
        *earlier = label;
    } else {
        vec_push(list, label);
    }
}

void label_list_set_name(label_list *list, const char *key, const char *name)
{
    if (!name || strnlen(name, MAX_NAME_LENGTH + 1) > MAX_NAME_LENGTH)
        return;
    AUTO_FREE char *printable = text_printable(name);
    if (text_equal(printable, name))
        label_list_set(list, key, name);
}

void label_list_add(label_list *list, const label_list *more)
{
    VEC_FOREACH (label, more)
        label_list_set(list, label->key, label->value);
}

void label_list_remove(label_list *list, const char *key)
{
    struct label *label = find(list, key);
    if (!label)
        return;
    free(label->value);
    vec_splice(list, label - list->items, 1, NULL, 0);
}

const char *label_list_find(const label_list *list, const char *key)
{
    const struct label *label = find(list, key);
    return label ? label->value : NULL;
}

void label_list_free(label_list *list)
{
    VEC_FOREACH (label, list)
        free(label->value);
    vec_free(list);
}

struct process_labels *process_labels_new(label_list *list, bool is_unit)
{
    assert(find(list, SERVICE_LABEL));
    // The seed is an address, so ASLR keeps a process from choosing another's hash.
    uint64_t hash = (uintptr_t)process_labels_new + is_unit;
    VEC_FOREACH (label, list) {
        hash = XXH3_64bits_withSeed(label->key, strlen(label->key), hash);
        hash = XXH3_64bits_withSeed(label->value, strlen(label->value), hash);
    }
    struct process_labels *labels = NEW(struct process_labels);
    *labels =
        (struct process_labels){.list = *list, .hash = hash, .is_unit = is_unit, .references = 1};
    vec_shrink(&labels->list);
    *list = (label_list){0};
    return labels;
}

struct process_labels *process_labels_ref(struct process_labels *labels)
{
    labels->references++;
    return labels;
}

void process_labels_unref(struct process_labels *labels)
{
    if (!labels || --labels->references)
        return;
    label_list_free(&labels->list);
    free(labels);
}
