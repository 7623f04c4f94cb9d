#include "profile/kind.h"

#include <assert.h>
#include <ctype.h>

#include "base/buffer.h"
#include "base/text.h"

// Any kind may count these, so they tell nothing of which it is.
#define SAMPLES "samples"
#define FIRST_TOUCH                                                                                \
    "memory is shown under the first code to touch each page, not under a later user"

const struct kind KINDS[KIND_COUNT] = {
    [KIND_CPU] = {.name = "cpu",
                  .values = {{SAMPLES, "count"}, {"cpu", "nanoseconds"}},
                  .main_value = 1,
                  .metric = "process_cpu",
                  .is_periodic = true,
                  .is_stored = true,
                  .if_empty = "was the target idle? else record for longer, or raise --frequency"},
    [KIND_OFF_CPU] = {.name = "off-cpu",
                      .values = {{"waits", "count"}, {"off_cpu", "nanoseconds"}},
                      .main_value = 1,
                      .metric = "off_cpu",
                      .is_stored = true,
                      .if_empty = "does the target ever wait?"},
    [KIND_PROBE] = {.name = "probe",
                    .values = {{"calls", "count"}, {"duration", "nanoseconds"}},
                    .main_value = 1,
                    .metric = "probe",
                    .if_empty = "does the target get there, and in this very file?"},
    [KIND_MEMORY] = {.name = "memory",
                     .values = {{"alloc_space", "bytes"}, {"inuse_space", "bytes"}},
                     .main_value = 1,
                     .period_type = {"space", "bytes"},
                     .metric = "memory",
                     .is_stored = true,
                     .has_levels = true,
                     .caveat = FIRST_TOUCH,
                     .if_empty = "the target was given next to no new memory"},
    [KIND_HEAP] = {.name = "heap",
                   .values = {{"alloc_objects", "count"},
                              {"alloc_space", "bytes"},
                              {"inuse_objects", "count"},
                              {"inuse_space", "bytes"}},
                   .main_value = 3,
                   .period_type = {"space", "bytes"},
                   .metric = "heap",
                   .is_stored = true,
                   .has_levels = true,
                   .if_empty = "does the target allocate through malloc? else use --memory"},
    [KIND_OOM] = {.name = "oom",
                  .values = {{"inuse_space", "bytes"}},
                  .period_type = {"space", "bytes"},
                  .metric = "oom",
                  .is_stored = true,
                  .caveat = "the OOM killer ended this process; its " FIRST_TOUCH},
    [KIND_EVENT] = {.name = "event",
                    .values = {{SAMPLES, "count"}, {"events", "count"}},
                    .main_value = 1,
                    .metric = "event",
                    .if_empty = "does the event happen while the target runs?"},
    [KIND_WALL] = {.name = "wall",
                   .values = {{SAMPLES, "count"}, {"wall", "nanoseconds"}},
                   .main_value = 1,
                   .metric = "wall",
                   .if_empty = "did the target run at all?"},
};

size_t kind_value_count(const struct kind *kind)
{
    size_t count = 0;
    while (count < MAX_KIND_VALUES && kind->values[count].type)
        count++;
    return count;
}

void kind_describe(const struct kind *kind, struct profile *profile)
{
    assert(!profile->sample_types.count && kind->main_value < kind_value_count(kind));
    for (size_t i = 0; i < kind_value_count(kind); i++)
        profile_add_sample_type(profile, kind->values[i].type, kind->values[i].unit);
    profile->period_type = profile->sample_types.items[kind->main_value];
    if (kind->period_type.type)
        profile->period_type =
            (struct profile_value_type){profile_add_string(profile, kind->period_type.type),
                                        profile_add_string(profile, kind->period_type.unit)};
    if (kind->caveat)
        profile_add_comment(profile, "%s", kind->caveat);
}

void kind_name_event(struct profile *profile, const char *event)
{
    profile_add_comment(profile, KIND_EVENT_COMMENT "%s", event);
    // Backends join the types of a profile with colons.
    AUTO_FREE char *type = xstrdup(event);
    for (char *letter = type; *letter; letter++)
        *letter = isalnum((uint8_t)*letter) ? *letter : '_';
    profile->period_type = (struct profile_value_type){profile_add_string(profile, type),
                                                       profile_add_string(profile, "count")};
}

const char *kind_event_of(const struct profile *profile)
{
    VEC_FOREACH (comment, &profile->comments) {
        const char *event = text_after(profile_string(profile, *comment), KIND_EVENT_COMMENT);
        if (event)
            return event;
    }
    return NULL;
}

int kind_check_event(const struct profile *profile, const char *event, struct error *error)
{
    const char *own = kind_event_of(profile);
    if (text_equal(own, event))
        return 0;
    return error_set(error, EINVAL, "it counts %.80s, and the others %.80s",
                     own ?: "no named event", event ?: "no named event");
}

const char *kind_main_type(enum profile_kind kind)
{
    assert(kind < KIND_COUNT);
    return KINDS[kind].values[KINDS[kind].main_value].type;
}

// NULL if the kind has no such value.
static const struct kind_value *find_value(const struct kind *kind, const struct profile *profile,
                                           struct profile_value_type wanted)
{
    for (size_t i = 0; i < kind_value_count(kind); i++) {
        if (text_equal(kind->values[i].type, profile_string(profile, wanted.type)) &&
            text_equal(kind->values[i].unit, profile_string(profile, wanted.unit)))
            return &kind->values[i];
    }
    return NULL;
}

// A report keeps only one of a kind's values.
static bool is_of_kind(const struct profile *profile, const struct kind *kind)
{
    // The kinds of memory have the same types.
    if (kind->caveat && !profile_has_comment(profile, kind->caveat))
        return false;
    bool is_telling =
        find_value(kind, profile, profile->period_type) == &kind->values[kind->main_value];
    VEC_FOREACH (type, &profile->sample_types) {
        const struct kind_value *value = find_value(kind, profile, *type);
        if (!value)
            return false;
        is_telling |= !text_equal(value->type, SAMPLES);
    }
    return is_telling;
}

const struct kind *kind_of(const struct profile *profile)
{
    FOR_EACH_KIND (kind, ALL_KINDS) {
        if (is_of_kind(profile, &KINDS[kind]))
            return &KINDS[kind];
    }
    return NULL;
}

int kind_parse_stored(const char *name, enum profile_kind *kind, struct error *error)
{
    FOR_EACH_KIND (each, ALL_KINDS) {
        if (KINDS[each].is_stored && text_equal(KINDS[each].name, name)) {
            *kind = each;
            return 0;
        }
    }
    AUTO_BUFFER all = {0};
    FOR_EACH_KIND (each, ALL_KINDS) {
        if (KINDS[each].is_stored)
            buffer_printf(&all, "%s%s", all.size ? ", " : "", KINDS[each].name);
    }
    return error_set(error, EINVAL, "'%.80s' is not one of %s", name, all.data);
}
