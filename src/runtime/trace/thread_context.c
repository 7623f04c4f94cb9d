#include "runtime/trace/thread_context.h"

#include "runtime/recipe/plan.h"
#include "runtime/recipe/thread_local.h"
#include "runtime/trace/ids.h"

struct record_head {
    uint8_t trace_id[TRACE_ID_SIZE], span_id[SPAN_ID_SIZE];
    uint8_t valid, flags;
    uint16_t attributes_size;
};

#define VALID 1

struct recipe *thread_context_recipe(const struct context_facts *facts)
{
    struct recipe *recipe = recipe_new();
    struct recipe_label done = recipe_label(recipe);
    recipe_on_fault(recipe, done);
    struct recipe_value record = recipe_load_word(
        recipe, recipe_thread_local(recipe, &facts->variable, facts->is_musl, done), 0);
    struct recipe_value size =
        recipe_load(recipe, 2, record, offsetof(struct record_head, attributes_size));
    recipe_emit_bytes(recipe, record, recipe_add(recipe, size, sizeof(struct record_head)),
                      MAX_THREAD_CONTEXT);
    recipe_place(recipe, done);
    return recipe;
}

struct attribute {
    uint8_t index;
    struct reader value;
};

static bool next_attribute(struct reader *attributes, struct attribute *attribute)
{
    attribute->index = reader_u8(attributes);
    attribute->value = reader_slice(attributes, reader_u8(attributes));
    return !attributes->failed;
}

// Returns whether all keys are known.
static bool add_attributes(struct reader attributes, const string_list *keys,
                           struct own_labels *labels)
{
    // The last one with a key counts.
    uint16_t ends[UINT8_MAX + 1];
    struct attribute attribute;
    for (struct reader ahead = attributes; next_attribute(&ahead, &attribute);)
        ends[attribute.index] = ahead.position;
    bool has_keys = true;
    while (next_attribute(&attributes, &attribute)) {
        const char *key = attribute.index < keys->count ? keys->items[attribute.index] : NULL;
        has_keys &= key != NULL;
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): set by the first pass
        if (ends[attribute.index] != attributes.position)
            continue;
        if (key)
            own_labels_add_programs(labels, reader_of(key, strlen(key)), attribute.value);
        else
            labels->dropped++;
    }
    return has_keys;
}

struct thread_context_news thread_context_decode(struct reader output,
                                                 const struct published *published,
                                                 struct own_labels *labels)
{
    struct reader record = recipe_read_bytes(&output);
    struct record_head head;
    if (!reader_copy(&record, &head, sizeof(head)) || head.valid != VALID)
        return (struct thread_context_news){0};
    struct thread_context_news news = {.is_valid = true};
    news.has_ids = trace_id_add(labels, TRACE_ID_LABEL, TRACE_ID_SIZE, head.trace_id);
    news.has_ids |= trace_id_add(labels, SPAN_ID_LABEL, SPAN_ID_SIZE, head.span_id);
    struct reader attributes = reader_slice(&record, head.attributes_size);
    // What is cut off may replace any value before it.
    if (attributes.failed)
        labels->dropped++;
    else if (attributes.size)
        news.lacks_key = !add_attributes(attributes, &published->keys, labels);
    return news;
}
