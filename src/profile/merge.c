#include "profile/merge.h"

#include "base/text.h"
#include "profile/display.h"
#include "profile/merge_header.h"
#include "profile/merge_levels.h"
#include "profile/moments.h"

struct mapping_key {
    uint64_t file_offset;
    string_id filename, build_id;
    uint64_t flags;
};

// In a key, the location's lines follow this.
struct location_key {
    uint64_t address;
    uint32_t mapping, is_folded;
};

// From the ids of one table of the source to ours; INTERN_NONE until first needed.
typedef VEC(uint32_t) translation;

struct merger {
    struct merge_options options;
    struct profile *result;
    struct merge_header header;
    struct merge_levels levels;
    uint32_t series_count;
    bool keeps_levels;                         // as they are, like any other value
    struct intern mapping_keys, location_keys; // a key's id + 1 is the entry's id
    uint32_t main_mapping;
    int64_t origin; // what the result's moments count from, until it is finished

    const struct profile *source;
    bool is_base;
    translation strings, mappings, functions, locations, label_sets, samples;
    // Scratch space for one entry.
    VEC(char) key;
    VEC(struct profile_line) lines;
    VEC(uint32_t) stack;
    VEC(struct profile_label) labels;
    VEC(int64_t) values;
};

struct merger *merger_new(const struct merge_options *options)
{
    struct merger *merger = NEW(struct merger);
    if (options)
        merger->options = *options;
    merger->result = profile_new();
    merger->result->has_moments = merger->options.keeps_moments;
    return merger;
}

void merger_free(struct merger *merger)
{
    if (merger->result)
        profile_free(merger->result);
    merge_header_free(&merger->header);
    merge_levels_free(&merger->levels);
    intern_free(&merger->mapping_keys);
    intern_free(&merger->location_keys);
    vec_free(&merger->strings);
    vec_free(&merger->mappings);
    vec_free(&merger->functions);
    vec_free(&merger->locations);
    vec_free(&merger->label_sets);
    vec_free(&merger->samples);
    vec_free(&merger->key);
    vec_free(&merger->lines);
    vec_free(&merger->stack);
    vec_free(&merger->labels);
    vec_free(&merger->values);
    free(merger);
}

size_t merger_memory(const struct merger *merger)
{
    return profile_memory(merger->result) + intern_memory(&merger->mapping_keys) +
           intern_memory(&merger->location_keys) + merge_levels_memory(&merger->levels);
}

void merger_start_series(struct merger *merger)
{
    merger->levels.series = ++merger->series_count;
}

void merger_end_series(struct merger *merger)
{
    merger->levels.series = 0;
}

static inline uint32_t translate(struct merger *merger, translation *table, uint32_t id,
                                 uint32_t (*copy)(struct merger *, uint32_t))
{
    if (table->items[id] == INTERN_NONE)
        table->items[id] = copy(merger, id);
    return table->items[id];
}

static uint32_t copy_string(struct merger *merger, uint32_t id)
{
    const struct intern *strings = &merger->source->strings;
    return intern_add(&merger->result->strings, intern_bytes(strings, id),
                      intern_size(strings, id));
}

static string_id our_string(struct merger *merger, string_id id)
{
    return translate(merger, &merger->strings, id, copy_string);
}

static uint32_t copy_function(struct merger *merger, uint32_t id)
{
    struct profile_function function = *profile_function(merger->source, id);
    function.name = our_string(merger, function.name);
    function.system_name = our_string(merger, function.system_name);
    function.filename = our_string(merger, function.filename);
    return profile_add_function(merger->result, function);
}

static uint32_t copy_mapping(struct merger *merger, uint32_t id)
{
    struct profile_mapping mapping = *profile_mapping(merger->source, id);
    mapping.filename = our_string(merger, mapping.filename);
    mapping.build_id = our_string(merger, mapping.build_id);
    struct mapping_key key = {
        .file_offset = mapping.file_offset,
        .filename = mapping.filename,
        .build_id = mapping.build_id,
        .flags = mapping.has_functions | mapping.has_filenames << 1 |
                 mapping.has_line_numbers << 2 | mapping.has_inline_frames << 3,
    };
    uint32_t ours = intern_add(&merger->mapping_keys, &key, sizeof(key)) + 1;
    if (ours > merger->result->mappings.count)
        profile_add_mapping(merger->result, mapping);
    struct profile_mapping *known = profile_mapping(merger->result, ours);
    if (mapping.limit > mapping.start) {
        uint64_t size = MIN(mapping.limit - mapping.start, UINT64_MAX - known->start);
        known->limit = MAX(known->limit, known->start + size);
    }
    if (id == 1 && !merger->main_mapping)
        merger->main_mapping = ours;
    return ours;
}

static uint32_t copy_location(struct merger *merger, uint32_t id)
{
    const struct profile_location *location = profile_location(merger->source, id);
    struct location_key key = {.address = location->address, .is_folded = location->is_folded};
    if (location->mapping) {
        const struct profile_mapping *theirs = profile_mapping(merger->source, location->mapping);
        key.mapping = translate(merger, &merger->mappings, location->mapping, copy_mapping);
        if ((location->line_count && !key.address) ||
            (merger->options.drops_addresses &&
             profile_location_has_name(merger->source, location)))
            key.address = 0;
        else if (key.address >= theirs->start && key.address < theirs->limit)
            key.address += profile_mapping(merger->result, key.mapping)->start - theirs->start;
    }
    merger->lines.count = merger->key.count = 0;
    for (size_t i = 0; i < location->line_count; i++) {
        struct profile_line line = merger->source->lines.items[location->first_line + i];
        line.function = translate(merger, &merger->functions, line.function, copy_function);
        if (merger->options.drops_addresses)
            line.line = line.column = 0;
        vec_push(&merger->lines, line);
    }
    vec_append(&merger->key, &key, sizeof(key));
    vec_append(&merger->key, merger->lines.items,
               merger->lines.count * sizeof(struct profile_line));
    uint32_t ours = intern_add(&merger->location_keys, merger->key.items, merger->key.count) + 1;
    if (ours > merger->result->locations.count) {
        profile_add_location(merger->result, key.mapping, key.address);
        profile_set_lines(merger->result, ours, merger->lines.items, merger->lines.count);
        profile_location(merger->result, ours)->is_folded = location->is_folded;
    }
    return ours;
}

static uint32_t copy_stack(struct merger *merger, uint32_t id)
{
    size_t depth;
    const uint32_t *theirs = profile_stack(merger->source, id, &depth);
    vec_reserve(&merger->stack, depth);
    for (size_t i = 0; i < depth; i++)
        merger->stack.items[i] = translate(merger, &merger->locations, theirs[i], copy_location);
    return profile_add_stack(merger->result, merger->stack.items, depth);
}

static bool is_listed(const char *const *list, const char *key)
{
    while (list && *list && !text_equal(*list, key))
        list++;
    return list && *list;
}

static uint32_t copy_label_set(struct merger *merger, uint32_t id)
{
    const struct merge_options *options = &merger->options;
    size_t count;
    const struct profile_label *labels = profile_labels(merger->source, id, &count);
    merger->labels.count = 0;
    for (const struct profile_label *label = labels; label < labels + count; label++) {
        const char *key = profile_string(merger->source, label->key);
        if (is_listed(options->dropped_labels, key) ||
            (!merger->keeps_levels && text_equal(key, LEVELS_LABEL)) ||
            (options->kept_labels && !is_listed(options->kept_labels, key)) ||
            (options->kept_program_labels && profile_label_is_programs(merger->source, label) &&
             !is_listed(options->kept_program_labels, key)))
            continue;
        vec_push(&merger->labels, {.key = our_string(merger, label->key),
                                   .text = our_string(merger, label->text),
                                   .unit = our_string(merger, label->unit),
                                   .number = label->number});
    }
    if (merger->is_base)
        vec_push(&merger->labels, {.key = profile_add_string(merger->result, PROFILE_BASE_LABEL),
                                   .text = profile_add_string(merger->result, "true")});
    return profile_add_label_set(merger->result, merger->labels.items, merger->labels.count);
}

static void forget(translation *table, size_t last_id)
{
    vec_reserve(table, last_id + 1);
    memset(table->items, 0xff, (last_id + 1) * sizeof(*table->items));
}

static bool can_keep_moments(const struct merger *merger, const struct profile *source)
{
    VEC_FOREACH (column, &merger->header.columns) {
        if (*column != (size_t)(column - merger->header.columns.items))
            return false;
    }
    return source->has_moments && !merger->is_base && source->time_nanos > 0;
}

static void copy_moments(struct merger *merger, const struct profile *source)
{
    struct profile *result = merger->result;
    if (!can_keep_moments(merger, source)) {
        profile_drop_moments(result);
        return;
    }
    merger->origin = merger->origin ?: source->time_nanos;
    int64_t shift = source->time_nanos - merger->origin;
    result->moment_step = MAX(result->moment_step, source->moment_step);
    VEC_FOREACH (theirs, &source->moments) {
        struct profile_moment moment = *theirs;
        moment.sample = merger->samples.items[moment.sample];
        if (__builtin_add_overflow(moment.time, shift, &moment.time) ||
            moment.time < -MOMENT_MAX_TIME / 2 || moment.time > MOMENT_MAX_TIME / 2) {
            profile_drop_moments(result);
            return;
        }
        if (moment.sample != INTERN_NONE)
            profile_add_moment(result, moment);
    }
}

// Makes the moments count from the start of the earliest source.
static void shift_moments(const struct merger *merger, struct profile *result)
{
    int64_t shift = merger->origin - result->time_nanos;
    if (!merger->origin || shift > MOMENT_MAX_TIME / 2)
        profile_drop_moments(result);
    VEC_FOREACH (moment, &result->moments)
        moment->time += shift;
}

static int copy_samples(struct merger *merger, const struct profile *source, bool negate,
                        struct error *error)
{
    int result = merge_header_match_types(&merger->header, merger->result, source, error);
    if (result < 0)
        return result;
    merger->source = source;
    merger->is_base = negate;
    vec_reserve(&merger->strings, intern_count(&source->strings));
    intern_find_all(&merger->result->strings, &source->strings, merger->strings.items);
    forget(&merger->mappings, source->mappings.count);
    forget(&merger->functions, intern_count(&source->functions));
    forget(&merger->locations, source->locations.count);
    forget(&merger->label_sets, intern_count(&source->label_sets));
    forget(&merger->samples, profile_sample_count(source));

    const struct merge_options *options = &merger->options;
    bool has_levels = !merger->keeps_levels &&
                      merge_levels_start(&merger->levels, merger->result, source, negate);
    for (size_t index = 0; index < profile_sample_count(source); index++) {
        bool is_kept =
            !options->keep_sample || options->keep_sample(source, index, options->context);
        if (!is_kept && !has_levels)
            continue;
        merger->values.count = 0;
        VEC_FOREACH (column, &merger->header.columns) {
            int64_t value = profile_values(source, index)[*column];
            if (negate && options->subtracts_only_levels &&
                !type_is_level(profile_string(source, source->sample_types.items[*column].type)))
                value = 0;
            vec_push(&merger->values, negate ? -MAX(value, -INT64_MAX) : value);
        }
        // A sample that is left out still tells that its process was read.
        struct merge_reading *reading =
            has_levels ? merge_levels_take(&merger->levels, source, index, merger->values.items)
                       : NULL;
        if (!is_kept)
            continue;
        struct profile_sample sample = *profile_sample(source, index);
        sample.stack = copy_stack(merger, sample.stack);
        sample.labels = translate(merger, &merger->label_sets, sample.labels, copy_label_set);
        size_t ours = profile_add_sample(merger->result, sample, merger->values.items);
        merger->samples.items[index] = ours;
        if (reading)
            merge_levels_place(reading, ours);
    }
    if (merger->result->has_moments)
        copy_moments(merger, source);
    return 0;
}

int merger_add(struct merger *merger, const struct profile *source, struct error *error)
{
    int result = copy_samples(merger, source, false, error);
    if (result == 0)
        merge_header_add(&merger->header, merger->result, source);
    return result;
}

int merger_subtract(struct merger *merger, const struct profile *source, struct error *error)
{
    return copy_samples(merger, source, true, error);
}

// For when no copied sample touched a source's main binary.
static uint32_t guess_main_mapping(const struct profile *profile)
{
    for (uint32_t id = 1; id <= profile->mappings.count; id++) {
        const char *path = profile_string(profile, profile_mapping(profile, id)->filename);
        if (*path && *path != '[' && !strstr(text_basename(path), ".so"))
            return id;
    }
    return 1;
}

static struct profile *take_result(struct merger *merger)
{
    struct profile *result = TAKE_PTR(merger->result);
    merge_header_finish(&merger->header, result);
    shift_moments(merger, result);
    uint32_t main_mapping = merger->main_mapping ?: guess_main_mapping(result);
    if (main_mapping > 1)
        profile_set_main_mapping(result, main_mapping);
    return result;
}

static bool has_value(const struct profile *profile, size_t sample, UNUSED void *context)
{
    for (size_t i = 0; i < profile->sample_types.count; i++) {
        if (profile_values(profile, sample)[i])
            return true;
    }
    return false;
}

// Takes the profile.
static struct profile *without_empty_samples(struct profile *profile)
{
    CLEANUP(merger_freep)
    struct merger *merger = merger_new(&(struct merge_options){.keep_sample = has_value});
    merger->keeps_levels = true;
    merger_add(merger, profile, NULL);
    profile_free(profile);
    return take_result(merger);
}

struct profile *merger_finish(struct merger *merger)
{
    struct profile *result = take_result(merger);
    if (merge_levels_finish(&merger->levels, result))
        result = without_empty_samples(result);
    merge_levels_describe(&merger->levels, result);
    return result;
}

bool merger_left_out_levels(const struct merger *merger)
{
    return merger->levels.has_outdated;
}

struct profile *profile_copy(const struct profile *source, const struct merge_options *options)
{
    CLEANUP(merger_freep) struct merger *merger = merger_new(options);
    merger_add(merger, source, NULL);
    return merger_finish(merger);
}
