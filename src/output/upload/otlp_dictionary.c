#include "output/upload/otlp_dictionary.h"

#include "base/text.h"
#include "output/upload/links.h"

struct builder {
    struct pool *pool;
    struct profile *profile;
    Otlp__Dictionary *dictionary;
    struct intern attributes; // pairs of string ids
};

Otlp__Value *otlp_text_value(struct pool *pool, const char *text)
{
    Otlp__Value *value = pool_message(pool, &otlp__value__descriptor);
    value->kind_case = OTLP__VALUE__KIND_TEXT;
    value->text = (char *)text;
    return value;
}

// A list of one attribute.
static int32_t *attribute_list(struct builder *builder, const char *key, const char *text)
{
    string_id pair[] = {profile_add_string(builder->profile, key),
                        profile_add_string(builder->profile, text)};
    int32_t index = intern_add(&builder->attributes, pair, sizeof(pair)) + 1;
    return pool_own(builder->pool, xmemdup(&index, sizeof(index)));
}

static void add_mappings(struct builder *builder)
{
    const struct profile *profile = builder->profile;
    Otlp__Mapping **out = POOL_FILL(builder->pool, builder->dictionary, mappings, otlp__mapping,
                                    profile->mappings.count + 1);
    for (uint32_t id = 1; id <= profile->mappings.count; id++) {
        const struct profile_mapping *mapping = profile_mapping(profile, id);
        out[id]->start = mapping->start;
        out[id]->limit = mapping->limit;
        out[id]->file_offset = mapping->file_offset;
        out[id]->filename = mapping->filename;
        if (mapping->build_id) {
            out[id]->n_attributes = 1;
            out[id]->attributes = attribute_list(builder, "process.executable.build_id.gnu",
                                                 profile_string(profile, mapping->build_id));
        }
    }
}

// NULL for frames of interpreters and JIT compilers, and for those that are only a name.
static const char *frame_type(const struct profile *profile, uint32_t mapping)
{
    if (!mapping)
        return NULL;
    const char *file = profile_string(profile, profile_mapping(profile, mapping)->filename);
    if (text_after(file, "[kernel") || text_equal(file, "[bpf]"))
        return "kernel";
    return *file != '[' || text_equal(file, "[vdso]") ? "native" : NULL;
}

static void add_locations(struct builder *builder)
{
    const struct profile *profile = builder->profile;
    AUTO_VEC(int32_t *) types = {0}; // by mapping
    for (uint32_t id = 0; id <= profile->mappings.count; id++) {
        const char *type = frame_type(profile, id);
        vec_push(&types, type ? attribute_list(builder, "profile.frame.type", type) : NULL);
    }
    Otlp__Line **lines =
        pool_messages(builder->pool, &otlp__line__descriptor, profile->lines.count);
    for (size_t i = 0; i < profile->lines.count; i++) {
        lines[i]->function = profile->lines.items[i].function;
        lines[i]->line = profile->lines.items[i].line;
        lines[i]->column = profile->lines.items[i].column;
    }
    Otlp__Location **out = POOL_FILL(builder->pool, builder->dictionary, locations, otlp__location,
                                     profile->locations.count + 1);
    for (uint32_t id = 1; id <= profile->locations.count; id++) {
        const struct profile_location *location = profile_location(profile, id);
        out[id]->mapping = location->mapping;
        out[id]->address = location->address;
        out[id]->lines = lines + location->first_line;
        out[id]->n_lines = location->line_count;
        out[id]->attributes = types.items[location->mapping];
        out[id]->n_attributes = out[id]->attributes ? 1 : 0;
    }
}

static void add_functions(struct builder *builder)
{
    size_t count = intern_count(&builder->profile->functions);
    Otlp__Function **out =
        POOL_FILL(builder->pool, builder->dictionary, functions, otlp__function, count + 1);
    for (uint32_t id = 1; id <= count; id++) {
        const struct profile_function *function = profile_function(builder->profile, id);
        out[id]->name = function->name;
        out[id]->system_name = function->system_name;
        out[id]->filename = function->filename;
        out[id]->start_line = function->start_line;
    }
}

static void add_stacks(struct builder *builder)
{
    size_t count = intern_count(&builder->profile->stacks);
    Otlp__Stack **out =
        POOL_FILL(builder->pool, builder->dictionary, stacks, otlp__stack, count + 1);
    for (uint32_t id = 0; id < count; id++)
        out[id + 1]->locations =
            (int32_t *)profile_stack(builder->profile, id, &out[id + 1]->n_locations);
}

static void add_attributes(struct builder *builder)
{
    size_t count = intern_count(&builder->attributes);
    Otlp__Attribute **out =
        POOL_FILL(builder->pool, builder->dictionary, attributes, otlp__attribute, count + 1);
    for (uint32_t id = 0; id < count; id++) {
        const string_id *pair = intern_bytes(&builder->attributes, id);
        out[id + 1]->key = pair[0];
        out[id + 1]->value =
            otlp_text_value(builder->pool, profile_string(builder->profile, pair[1]));
    }
}

static void add_strings(struct builder *builder)
{
    size_t count = intern_count(&builder->profile->strings);
    char **strings = pool_own(builder->pool, xcalloc(count, sizeof(*strings)));
    for (string_id id = 0; id < count; id++)
        strings[id] = (char *)profile_string(builder->profile, id);
    builder->dictionary->strings = strings;
    builder->dictionary->n_strings = count;
}

Otlp__Dictionary *otlp_dictionary_of(struct pool *pool, struct profile *profile)
{
    struct builder builder = {.pool = pool, .profile = profile};
    builder.dictionary = pool_message(pool, &otlp__dictionary__descriptor);
    add_mappings(&builder);
    add_locations(&builder);
    add_functions(&builder);
    add_stacks(&builder);
    add_attributes(&builder);
    add_strings(&builder);
    intern_free(&builder.attributes);
    return builder.dictionary;
}

int32_t *otlp_dictionary_add_links(struct pool *pool, Otlp__Dictionary *dictionary,
                                   const struct profile *profile)
{
    size_t set_count = intern_count(&profile->label_sets);
    int32_t *indexes = pool_own(pool, xcalloc(set_count + 1, sizeof(*indexes)));
    CLEANUP(intern_free) struct intern links = {0};
    struct link link = {0};
    intern_add_record(&links, &link, sizeof(link));
    for (size_t set = 0; set < set_count; set++) {
        if (link_of(profile, set, &link))
            indexes[set] = (int32_t)intern_add_record(&links, &link, sizeof(link));
    }
    struct link *copies = pool_own(pool, xcalloc(intern_count(&links), sizeof(*copies)));
    Otlp__Link **out = POOL_FILL(pool, dictionary, links, otlp__link, intern_count(&links));
    for (size_t i = 0; i < intern_count(&links); i++) {
        copies[i] = *(const struct link *)intern_bytes(&links, i);
        out[i]->trace_id = (ProtobufCBinaryData){TRACE_ID_SIZE, copies[i].trace_id};
        out[i]->span_id = (ProtobufCBinaryData){SPAN_ID_SIZE, copies[i].span_id};
    }
    return indexes;
}
