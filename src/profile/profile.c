#include "profile/profile.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "profile/moments.h"

#define MAX_COMMENT_LENGTH 1024

struct profile *profile_new(void)
{
    struct profile *profile = NEW(struct profile);
    intern_add(&profile->strings, "", 0);
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    vec_free(&profile->sample_types);
    vec_free(&profile->comments);
    vec_free(&profile->mappings);
    vec_free(&profile->locations);
    vec_free(&profile->lines);
    vec_free(&profile->values);
    vec_free(&profile->moments);
    intern_free(&profile->strings);
    intern_free(&profile->functions);
    intern_free(&profile->stacks);
    intern_free(&profile->label_sets);
    intern_free(&profile->samples);
    free(profile);
}

size_t profile_memory(const struct profile *profile)
{
    return intern_memory(&profile->strings) + intern_memory(&profile->functions) +
           intern_memory(&profile->stacks) + intern_memory(&profile->label_sets) +
           intern_memory(&profile->samples) +
           profile->mappings.capacity * sizeof(struct profile_mapping) +
           profile->locations.capacity * sizeof(struct profile_location) +
           profile->lines.capacity * sizeof(struct profile_line) +
           profile->values.capacity * sizeof(int64_t);
}

string_id profile_add_sized_string(struct profile *profile, const char *bytes, size_t size)
{
    if (utf8_is_valid(bytes, size))
        return intern_add(&profile->strings, bytes, size);
    AUTO_FREE char *repaired = utf8_repair(bytes, size);
    return intern_add(&profile->strings, repaired, strlen(repaired));
}

string_id profile_add_string(struct profile *profile, const char *text)
{
    return text ? profile_add_sized_string(profile, text, strlen(text)) : 0;
}

void profile_add_sample_type(struct profile *profile, const char *type, const char *unit)
{
    vec_push(&profile->sample_types,
             {profile_add_string(profile, type), profile_add_string(profile, unit)});
}

void profile_add_comment(struct profile *profile, const char *format, ...)
{
    char comment[MAX_COMMENT_LENGTH];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(comment, sizeof(comment), format, arguments);
    va_end(arguments);
    vec_push(&profile->comments, profile_add_string(profile, comment));
}

bool profile_has_comment(const struct profile *profile, const char *text)
{
    VEC_FOREACH (id, &profile->comments) {
        if (text_equal(profile_string(profile, *id), text))
            return true;
    }
    return false;
}

uint32_t profile_add_function(struct profile *profile, struct profile_function function)
{
    return intern_add_record(&profile->functions, &function, sizeof(function)) + 1;
}

uint32_t profile_add_mapping(struct profile *profile, struct profile_mapping mapping)
{
    vec_push(&profile->mappings, mapping);
    return profile->mappings.count;
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address)
{
    vec_push(&profile->locations, {.address = address, .mapping = mapping});
    return profile->locations.count;
}

void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       size_t count)
{
    profile_location(profile, location)->first_line = profile->lines.count;
    profile_location(profile, location)->line_count = count;
    vec_append(&profile->lines, lines, count);
}

void profile_share_lines(struct profile *profile, uint32_t location, uint32_t other)
{
    profile_location(profile, location)->first_line = profile_location(profile, other)->first_line;
    profile_location(profile, location)->line_count = profile_location(profile, other)->line_count;
}

uint32_t profile_add_named_location(struct profile *profile, const char *name)
{
    struct profile_function function = {.name = profile_add_string(profile, name)};
    struct profile_line line = {.function = profile_add_function(profile, function)};
    uint32_t location = profile_add_location(profile, 0, 0);
    profile_set_lines(profile, location, &line, 1);
    return location;
}

uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t depth)
{
    return intern_add_record(&profile->stacks, locations, depth * sizeof(*locations));
}

uint32_t profile_add_label_set(struct profile *profile, const struct profile_label *labels,
                               size_t count)
{
    return intern_add_record(&profile->label_sets, labels, count * sizeof(*labels));
}

size_t profile_add_sample(struct profile *profile, struct profile_sample sample,
                          const int64_t *values)
{
    size_t known = profile_sample_count(profile);
    size_t index = intern_add_record(&profile->samples, &sample, sizeof(sample));
    if (index == known) {
        vec_append(&profile->values, values, profile->sample_types.count);
        return index;
    }
    int64_t *sums = profile_values(profile, index);
    for (size_t i = 0; i < profile->sample_types.count; i++) {
        if (__builtin_add_overflow(sums[i], values[i], &sums[i]))
            sums[i] = values[i] > 0 ? INT64_MAX : INT64_MIN;
    }
    return index;
}

void profile_drop_moments(struct profile *profile)
{
    profile->has_moments = false;
    profile->moment_step = 0;
    vec_free(&profile->moments);
}

void profile_add_moment(struct profile *profile, struct profile_moment moment)
{
    assert(moment.sample < profile_sample_count(profile));
    if (!profile->has_moments)
        return;
    if (profile->moments.count >= moments_limit(profile_sample_count(profile)))
        moments_coarsen(profile);
    vec_push(&profile->moments, moment);
}

void profile_set_main_mapping(struct profile *profile, uint32_t mapping)
{
    struct profile_mapping first = *profile_mapping(profile, 1);
    *profile_mapping(profile, 1) = *profile_mapping(profile, mapping);
    *profile_mapping(profile, mapping) = first;
    VEC_FOREACH (location, &profile->locations) {
        if (location->mapping == 1)
            location->mapping = mapping;
        else if (location->mapping == mapping)
            location->mapping = 1;
    }
}

const struct profile_label *profile_find_label(const struct profile *profile, uint32_t label_set,
                                               const char *key)
{
    size_t count;
    const struct profile_label *labels = profile_labels(profile, label_set, &count);
    for (size_t i = 0; i < count; i++) {
        if (text_equal(profile_string(profile, labels[i].key), key))
            return &labels[i];
    }
    return NULL;
}

bool profile_label_is_programs(const struct profile *profile, const struct profile_label *label)
{
    return label->text &&
           text_equal(profile_string(profile, label->unit), PROFILE_PROGRAM_LABEL_UNIT);
}
