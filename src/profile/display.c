#include "profile/display.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/text.h"

#define OFFSET_MARK "+0x"

// NULL if the location lies in no file.
static const char *file_name_of(const struct profile *profile,
                                const struct profile_location *location)
{
    string_id path = location->mapping ? profile_mapping(profile, location->mapping)->filename : 0;
    return path ? text_basename(profile_string(profile, path)) : NULL;
}

static char *offset_name(const char *file, uint64_t offset)
{
    return xasprintf("%s" OFFSET_MARK "%" PRIx64, file, offset);
}

char *profile_address_name(const struct profile *profile, const struct profile_location *location)
{
    const char *file = file_name_of(profile, location);
    if (!file)
        return xasprintf("0x%" PRIx64, location->address);
    const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
    uint64_t offset = location->address;
    if (offset >= mapping->start)
        offset += mapping->file_offset - mapping->start;
    return offset_name(file, offset);
}

// Frees the name.
static void set_stand_in(struct profile *profile, uint32_t location, char *name)
{
    struct profile_function function = {.name = profile_add_string(profile, name)};
    struct profile_line line = {.function = profile_add_function(profile, function)};
    profile_set_lines(profile, location, &line, 1);
    free(name);
}

void profile_name_by_offset(struct profile *profile, uint32_t location, uint64_t offset)
{
    const char *file = file_name_of(profile, profile_location(profile, location));
    if (file)
        set_stand_in(profile, location, offset_name(file, offset));
}

bool profile_location_has_name(const struct profile *profile,
                               const struct profile_location *location)
{
    if (location->line_count != 1)
        return location->line_count;
    const struct profile_function *function =
        profile_function(profile, profile->lines.items[location->first_line].function);
    const char *file = function->system_name ? NULL : file_name_of(profile, location);
    const char *rest = file ? text_after(profile_string(profile, function->name), file) : NULL;
    return !rest || !text_after(rest, OFFSET_MARK);
}

void profile_name_addresses(struct profile *profile)
{
    for (uint32_t id = 1; id <= profile->locations.count; id++) {
        if (!profile_location(profile, id)->line_count)
            set_stand_in(profile, id, profile_address_name(profile, profile_location(profile, id)));
    }
}

void profile_drop_stand_ins(struct profile *profile)
{
    VEC_FOREACH (location, &profile->locations) {
        if (!profile_location_has_name(profile, location))
            location->line_count = 0;
    }
}

const char *profile_frame_name(const struct profile *profile,
                               const struct profile_location *location, size_t line, char **made)
{
    if (line < location->line_count) {
        const struct profile_function *function =
            profile_function(profile, profile->lines.items[location->first_line + line].function);
        if (function->name || function->system_name)
            return profile_string(profile, function->name ? function->name : function->system_name);
    }
    return *made = profile_address_name(profile, location);
}

const char *profile_label_text(const struct profile *profile, const struct profile_label *label,
                               struct short_text *number)
{
    if (label->text)
        return profile_string(profile, label->text);
    snprintf(number->text, sizeof(number->text), "%" PRId64, label->number);
    return number->text;
}

bool profile_only_counts_calls(const struct profile *profile)
{
    if (profile->sample_types.count != 2 ||
        !text_equal(profile_string(profile, profile->sample_types.items[0].type), "calls"))
        return false;
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        if (profile_values(profile, i)[1])
            return false;
    }
    return true;
}

int profile_choose_type(const struct profile *profile, const char *name, struct error *error)
{
    if (!profile->sample_types.count)
        return error_set(error, EINVAL, "it has no sample types");
    const char *preferred = name ? name : profile_string(profile, profile->default_sample_type);
    AUTO_BUFFER others = {0};
    VEC_FOREACH (type, &profile->sample_types) {
        if (*preferred && text_equal(profile_string(profile, type->type), preferred))
            return type - profile->sample_types.items;
        buffer_printf(&others, "%s%s", others.size ? ", " : "",
                      profile_string(profile, type->type));
    }
    if (name)
        return error_set(error, EINVAL, "it has no sample type '%s', only %s", name, others.data);
    return profile_only_counts_calls(profile) ? 0 : (int)profile->sample_types.count - 1;
}
