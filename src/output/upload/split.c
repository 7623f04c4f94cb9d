#include "output/upload/split.h"

#include "base/clock.h"
#include "profile/merge.h"

// Upper bounds on the encoded size of each kind of entry, with its tags and lengths.
#define HEADER_BYTES 256
#define STRING_BYTES 4
#define MAPPING_BYTES 64
#define FUNCTION_BYTES 26
#define LOCATION_BYTES 26
#define LINE_BYTES 18
#define SAMPLE_BYTES 12
#define FRAME_BYTES 3
#define VALUE_BYTES 10

// Adds up the size of a part: the samples of one label set within one batch. For each entry of the
// profile it holds the number of the last part that paid for it.
struct meter {
    const struct profile *profile;
    uint32_t part;
    uint32_t *strings, *mappings, *functions, *locations;
};

static bool is_new(const struct meter *meter, uint32_t *paid, uint32_t id)
{
    bool was_paid = paid[id] == meter->part;
    paid[id] = meter->part;
    return id && !was_paid;
}

static size_t string_bytes(struct meter *meter, string_id id)
{
    if (!is_new(meter, meter->strings, id))
        return 0;
    return STRING_BYTES + intern_size(&meter->profile->strings, id);
}

static size_t function_bytes(struct meter *meter, uint32_t id)
{
    if (!is_new(meter, meter->functions, id))
        return 0;
    const struct profile_function *function = profile_function(meter->profile, id);
    size_t bytes = FUNCTION_BYTES + string_bytes(meter, function->name);
    bytes += string_bytes(meter, function->system_name);
    return bytes + string_bytes(meter, function->filename);
}

static size_t location_bytes(struct meter *meter, uint32_t id)
{
    if (!is_new(meter, meter->locations, id))
        return 0;
    const struct profile *profile = meter->profile;
    const struct profile_location *location = profile_location(profile, id);
    size_t bytes = LOCATION_BYTES;
    if (is_new(meter, meter->mappings, location->mapping)) {
        const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
        bytes += MAPPING_BYTES + string_bytes(meter, mapping->filename);
        bytes += string_bytes(meter, mapping->build_id);
    }
    for (size_t i = 0; i < location->line_count; i++) {
        uint32_t function = profile->lines.items[location->first_line + i].function;
        bytes += LINE_BYTES + function_bytes(meter, function);
    }
    return bytes;
}

static size_t sample_bytes(struct meter *meter, struct profile_sample sample)
{
    size_t depth;
    const uint32_t *locations = profile_stack(meter->profile, sample.stack, &depth);
    size_t bytes = SAMPLE_BYTES + VALUE_BYTES * meter->profile->sample_types.count;
    for (size_t i = 0; i < depth; i++)
        bytes += FRAME_BYTES + location_bytes(meter, locations[i]);
    return bytes;
}

static size_t start_part(struct meter *meter, uint32_t label_set)
{
    meter->part++;
    size_t count, bytes = HEADER_BYTES;
    const struct profile_label *labels = profile_labels(meter->profile, label_set, &count);
    for (size_t i = 0; i < count; i++) {
        bytes += string_bytes(meter, labels[i].key);
        bytes += string_bytes(meter, labels[i].text);
    }
    VEC_FOREACH (comment, &meter->profile->comments)
        bytes += STRING_BYTES + string_bytes(meter, *comment);
    return bytes;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

struct split split_plan(const struct profile *profile, struct split_limits limits)
{
    size_t count = profile_sample_count(profile);
    struct split split = {profile, xcalloc(count + 1, sizeof(uint32_t)), count ? 1 : 0};
    AUTO_VEC(uint64_t) order = {0}; // by label set, then by position
    for (size_t index = 0; index < count; index++)
        vec_push(&order, (uint64_t)profile_sample(profile, index)->labels << 32 | index);
    vec_sort(&order, compare_numbers);

    AUTO_FREE uint32_t *strings = xcalloc(intern_count(&profile->strings), sizeof(uint32_t));
    AUTO_FREE uint32_t *mappings = xcalloc(profile->mappings.count + 1, sizeof(uint32_t));
    AUTO_FREE uint32_t *functions =
        xcalloc(intern_count(&profile->functions) + 1, sizeof(uint32_t));
    AUTO_FREE uint32_t *locations = xcalloc(profile->locations.count + 1, sizeof(uint32_t));
    struct meter meter = {profile, 0, strings, mappings, functions, locations};
    uint32_t label_set = INTERN_NONE;
    size_t batch_bytes = 0, part_samples = 0;
    VEC_FOREACH (entry, &order) {
        uint32_t index = (uint32_t)*entry;
        struct profile_sample sample = *profile_sample(profile, index);
        if (sample.labels != label_set) {
            label_set = sample.labels;
            batch_bytes += start_part(&meter, label_set);
            part_samples = 0;
        }
        batch_bytes += sample_bytes(&meter, sample);
        bool is_full = batch_bytes > limits.max_bytes || part_samples == limits.max_samples;
        if (is_full && entry != order.items) {
            split.batch_count++;
            batch_bytes = start_part(&meter, label_set);
            batch_bytes += sample_bytes(&meter, sample);
            part_samples = 0;
        }
        part_samples++;
        split.batch_of_sample[index] = split.batch_count - 1;
    }
    return split;
}

void split_free(struct split *split)
{
    free(TAKE_PTR(split->batch_of_sample));
}

struct batch_filter {
    const uint32_t *batch_of_sample;
    size_t batch;
};

static bool is_in_batch(UNUSED const struct profile *profile, size_t sample, void *context)
{
    const struct batch_filter *filter = context;
    return filter->batch_of_sample[sample] == filter->batch;
}

struct profile *split_batch(const struct split *split, size_t batch)
{
    struct batch_filter filter = {split->batch_of_sample, batch};
    struct merge_options options = {.keep_sample = is_in_batch, .context = &filter};
    struct profile *copy = profile_copy(split->profile, &options);
    if (copy->time_nanos)
        copy->time_nanos += MIN(batch * MILLISECOND, (uint64_t)(INT64_MAX - copy->time_nanos));
    return copy;
}

static bool has_label_set(const struct profile *profile, size_t sample, void *context)
{
    return profile_sample(profile, sample)->labels == *(const uint32_t *)context;
}

struct profile *split_series(const struct profile *batch, uint32_t label_set)
{
    static const char *const no_labels[] = {NULL};
    struct merge_options options = {
        .keep_sample = has_label_set, .context = &label_set, .kept_labels = no_labels};
    return profile_copy(batch, &options);
}
