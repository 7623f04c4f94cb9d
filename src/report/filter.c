#include "report/filter.h"

#include <regex.h>

#include "base/text.h"
#include "profile/display.h"
#include "report/frame_kind.h"

// The same names come back in every profile of a range, and regexec is slow.
#define MAX_REMEMBERED_BYTES (8 * MIB)

enum verdict {
    UNDECIDED,
    MATCH,
    NO_MATCH,
};

struct condition {
    char *key;
    const char *value; // in the key's allocation
};

struct filter {
    VEC(struct condition) conditions;
    bool has_focus;
    regex_t focus;
    // The focus read as a title, "parse [a.py]" or "parse [a.c in app]", if it has that form.
    char *title_name;
    const char *title_places[2]; // in the name's allocation
    struct intern names;
    VEC(bool) name_matches;
    VEC(uint8_t) label_sets, locations; // verdicts on the current profile's
};

void filter_free(struct filter *filter)
{
    VEC_FOREACH (condition, &filter->conditions)
        free(condition->key);
    vec_free(&filter->conditions);
    if (filter->has_focus)
        regfree(&filter->focus);
    free(filter->title_name);
    intern_free(&filter->names);
    vec_free(&filter->name_matches);
    vec_free(&filter->label_sets);
    vec_free(&filter->locations);
    free(filter);
}

static void read_title(struct filter *filter, const char *focus)
{
    const char *bracket = NULL;
    for (const char *at = focus; (at = strstr(at, " [")); at++)
        bracket = at;
    if (!bracket || !text_ends_with(focus, "]"))
        return;
    filter->title_name = xstrndup(focus, strlen(focus) - 1);
    char *place = filter->title_name + (bracket - focus);
    *place = '\0';
    place += strlen(" [");
    char *in = strstr(place, " in ");
    if (in)
        *in = '\0';
    filter->title_places[0] = place;
    filter->title_places[1] = in ? in + strlen(" in ") : place;
}

struct filter *filter_new(const string_list *conditions, const char *focus, struct error *error)
{
    CLEANUP(filter_freep) struct filter *filter = NEW(struct filter);
    VEC_FOREACH (text, conditions) {
        size_t length = strcspn(*text, "=");
        if (!length || !(*text)[length]) {
            error_set(error, EINVAL, "'%.80s' is not KEY=VALUE, such as comm=nginx", *text);
            return NULL;
        }
        char *key = xstrdup(*text);
        key[length] = '\0';
        vec_push(&filter->conditions, {key, key + length + 1});
    }
    if (focus)
        read_title(filter, focus);
    int code = focus ? regcomp(&filter->focus, focus, REG_EXTENDED | REG_NOSUB) : 0;
    if (code && !filter->title_name) {
        char reason[128];
        regerror(code, &filter->focus, reason, sizeof(reason));
        error_set(error, EINVAL, "'%.80s' is not a regular expression: %s", focus, reason);
        return NULL;
    }
    filter->has_focus = focus && !code;
    return TAKE_PTR(filter);
}

void filter_start(struct filter *filter, const struct profile *profile)
{
    vec_reset_to_zeros(&filter->label_sets, intern_count(&profile->label_sets));
    vec_reset_to_zeros(&filter->locations, profile->locations.count + 1);
}

static bool meets(const struct condition *condition, const struct profile *profile,
                  uint32_t label_set)
{
    size_t count;
    const struct profile_label *labels = profile_labels(profile, label_set, &count);
    bool has_key = false;
    for (size_t i = 0; i < count; i++) {
        struct short_text number;
        if (!text_equal(profile_string(profile, labels[i].key), condition->key))
            continue;
        if (text_equal(profile_label_text(profile, &labels[i], &number), condition->value))
            return true;
        has_key = true;
    }
    return !has_key && !*condition->value;
}

static bool labels_match(const struct filter *filter, const struct profile *profile,
                         uint32_t label_set)
{
    VEC_FOREACH (condition, &filter->conditions) {
        bool met = false;
        VEC_FOREACH (other, &filter->conditions)
            met |= text_equal(other->key, condition->key) && meets(other, profile, label_set);
        if (!met)
            return false;
    }
    return true;
}

static bool name_matches(struct filter *filter, const char *name)
{
    if (intern_memory(&filter->names) > MAX_REMEMBERED_BYTES) {
        intern_free(&filter->names);
        filter->name_matches.count = 0;
    }
    uint32_t id = intern_add(&filter->names, name, strlen(name));
    if (id == filter->name_matches.count)
        vec_push(&filter->name_matches, regexec(&filter->focus, name, 0, NULL, 0) == 0);
    return filter->name_matches.items[id];
}

static bool path_ends_with(const char *path, const char *end)
{
    return text_ends_with(path, end) &&
           (strlen(path) == strlen(end) || path[strlen(path) - strlen(end) - 1] == '/');
}

static bool is_in_title_places(const struct filter *filter, const struct profile *profile,
                               const struct profile_location *location, size_t line)
{
    string_id file = 0, module = 0;
    if (location->line_count)
        file = profile_function(profile, profile->lines.items[location->first_line + line].function)
                   ->filename;
    if (location->mapping)
        module = profile_mapping(profile, location->mapping)->filename;
    AUTO_FREE char *binary = frame_binary_name(profile_string(profile, module));
    for (size_t i = 0; i < ARRAY_SIZE(filter->title_places); i++) {
        if (!path_ends_with(profile_string(profile, file), filter->title_places[i]) &&
            !path_ends_with(binary, filter->title_places[i]))
            return false;
    }
    return true;
}

static bool location_matches(struct filter *filter, const struct profile *profile, uint32_t id)
{
    const struct profile_location *location = profile_location(profile, id);
    for (size_t i = 0; i < MAX(location->line_count, 1); i++) {
        AUTO_FREE char *made = NULL;
        const char *name = profile_frame_name(profile, location, i, &made);
        if ((filter->has_focus && name_matches(filter, name)) ||
            (text_equal(name, filter->title_name) &&
             is_in_title_places(filter, profile, location, i)))
            return true;
    }
    return false;
}

bool filter_keeps(struct filter *filter, const struct profile *profile, size_t index)
{
    const struct profile_sample *sample = profile_sample(profile, index);
    uint8_t *verdict = &filter->label_sets.items[sample->labels];
    if (*verdict == UNDECIDED)
        *verdict = labels_match(filter, profile, sample->labels) ? MATCH : NO_MATCH;
    if (*verdict == NO_MATCH || (!filter->has_focus && !filter->title_name))
        return *verdict == MATCH;

    size_t depth;
    const uint32_t *stack = profile_stack(profile, sample->stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        verdict = &filter->locations.items[stack[i]];
        if (*verdict == UNDECIDED)
            *verdict = location_matches(filter, profile, stack[i]) ? MATCH : NO_MATCH;
        if (*verdict == MATCH)
            return true;
    }
    return false;
}
