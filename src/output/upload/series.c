#include "output/upload/series.h"

#include <ctype.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/text.h"
#include "output/upload/instances.h"
#include "output/upload/links.h"
#include "profile/kind.h"

#define SERVICE_KEY "service_name"
// No backend shows a profile's comments, so a label stands for the caveat of resident memory.
#define CAVEAT_KEY "attribution"
#define CAVEAT_TEXT "first touch of each page"
// Files get bases that are this far apart, within the usual range of user addresses.
#define BASE_SHIFT 32
#define BASE_COUNT 0x7fff

// Their values come and go with processes, or hold a PID, as transient units and cgroups do.
static const char *const PER_PROCESS_KEYS[] = {"comm", "thread_name", "exe", "cgroup",
                                               "systemd_unit"};
// In wall time, each value of these is one slow call, or one goroutine or asyncio task.
static const char *const PER_REQUEST_KEYS[] = {PROFILE_CALL_LABEL, PROFILE_TASK_LABEL};

struct label_set {
    struct profile_label items[SERIES_MAX_LABELS + 2]; // and a link
    size_t count;
};

const char *series_metric_name(const struct profile *profile)
{
    const struct kind *kind = kind_of(profile);
    return kind ? kind->metric : "other";
}

bool series_is_periodic(const struct profile *profile)
{
    const struct kind *kind = kind_of(profile);
    return kind && kind->is_periodic;
}

static bool is_by_first_touch(const struct profile *profile)
{
    const struct kind *kind = kind_of(profile);
    return kind == &KINDS[KIND_MEMORY] || kind == &KINDS[KIND_OOM];
}

bool series_keeps_period(const struct profile *profile)
{
    return series_is_periodic(profile) || kind_of(profile) == &KINDS[KIND_EVENT];
}

void series_settle_period(struct profile *profile)
{
    if (series_keeps_period(profile))
        return;
    const struct kind *kind = kind_of(profile);
    struct kind_value type = {.type = series_metric_name(profile), .unit = "count"};
    if (kind && kind->period_type.type)
        type = kind->period_type;
    profile->period_type.type = profile_add_string(profile, type.type);
    profile->period_type.unit = profile_add_string(profile, type.unit);
    profile->period = 1;
}

static bool is_fleeting(const struct profile *profile, const char *key)
{
    return text_is_among(key, PER_PROCESS_KEYS, ARRAY_SIZE(PER_PROCESS_KEYS)) ||
           (text_is_among(key, PER_REQUEST_KEYS, ARRAY_SIZE(PER_REQUEST_KEYS)) &&
            kind_of(profile) == &KINDS[KIND_WALL]);
}

static bool is_extra(const char *key, const struct series_rules *rules)
{
    const string_list *extras = rules->extra_labels;
    return text_is_among(key, (const char *const *)extras->items, extras->count);
}

static bool is_wanted_link(const struct profile *profile, const struct profile_label *label,
                           const struct series_rules *rules)
{
    const char *key = profile_string(profile, label->key);
    return rules->link_ids != LINK_NO_ID && link_is_label(profile, label) &&
           (rules->link_ids == LINK_BOTH_IDS || text_equal(key, SPAN_ID_LABEL) ||
            is_extra(key, rules));
}

static bool is_wanted(const struct profile *profile, const struct profile_label *label,
                      const struct series_rules *rules)
{
    const char *key = profile_string(profile, label->key);
    if (link_is_label(profile, label))
        return false;
    return is_extra(key, rules) || (label->text && !profile_label_is_programs(profile, label) &&
                                    !is_fleeting(profile, key));
}

static string_id add_capped(struct profile *profile, const char *text)
{
    size_t length = strnlen(text, SERIES_MAX_LABEL_LENGTH);
    while (length && (text[length] & 0xc0) == 0x80) // inside a character
        length--;
    return profile_add_sized_string(profile, text, length);
}

static string_id add_key(struct profile *profile, const char *key, bool plain)
{
    // Keys that start with two underscores steer the backend.
    while (key[0] == '_' && key[1] == '_')
        key++;
    if (!plain)
        return add_capped(profile, key);
    AUTO_FREE char *spelt = xasprintf("%s%s", isdigit((uint8_t)*key) ? "_" : "", key);
    for (char *next = spelt; *next; next++)
        *next = isalnum((uint8_t)*next) ? *next : '_';
    return add_capped(profile, spelt + MAX(strspn(spelt, "_"), 1) - 1);
}

static void add_label(struct label_set *set, string_id key, string_id text)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].key == key)
            return;
    }
    if (key && text && set->count < SERIES_MAX_LABELS)
        set->items[set->count++] = (struct profile_label){.key = key, .text = text};
}

static string_id text_of(struct profile *profile, const struct profile_label *label)
{
    if (label->text)
        return add_capped(profile, profile_string(profile, label->text));
    AUTO_FREE char *number = xasprintf("%" PRId64, label->number);
    return profile_add_string(profile, number);
}

static int compare_labels(const void *a, const void *b)
{
    return COMPARE(((const struct profile_label *)a)->key, ((const struct profile_label *)b)->key);
}

static uint32_t shape_labels(struct profile *profile, uint32_t id, const struct series_rules *rules)
{
    struct label_set set = {0};
    // These go first, so that no number of other labels crowds them out.
    const struct profile_label *service =
        profile_find_label(profile, id, SERVICE_KEY) ?: profile_find_label(profile, id, "comm");
    add_label(&set, profile_add_string(profile, SERVICE_KEY),
              service && service->text ? text_of(profile, service)
                                       : profile_add_string(profile, "unknown"));
    const struct profile_label *host = profile_find_label(profile, id, "host");
    if (host && host->text)
        add_label(&set, host->key, text_of(profile, host));
    if (is_by_first_touch(profile))
        add_label(&set, profile_add_string(profile, CAVEAT_KEY),
                  profile_add_string(profile, CAVEAT_TEXT));

    size_t count;
    const struct profile_label *labels = profile_labels(profile, id, &count);
    for (const struct profile_label *label = labels; label < labels + count; label++) {
        if (!is_wanted(profile, label, rules))
            continue;
        bool is_hidden =
            instances_hide(rules->instances, profile, id, profile_string(profile, label->key));
        string_id key = add_key(profile, profile_string(profile, label->key), rules->plain_keys);
        add_label(&set, key,
                  is_hidden ? profile_add_string(profile, OTHER_INSTANCE)
                            : text_of(profile, label));
    }
    qsort(set.items, set.count, sizeof(*set.items), compare_labels);
    for (size_t i = 0; i < count && set.count < ARRAY_SIZE(set.items); i++) {
        if (is_wanted_link(profile, &labels[i], rules))
            set.items[set.count++] =
                (struct profile_label){.key = labels[i].key, .text = labels[i].text};
    }
    return profile_add_label_set(profile, set.items, set.count);
}

// Keeps both ends: the leaf has the cost, and the root tells whose it is.
static uint32_t shorten(struct profile *profile, uint32_t stack, size_t max_depth, uint32_t *marker)
{
    size_t depth;
    const uint32_t *locations = profile_stack(profile, stack, &depth);
    if (!max_depth || depth <= max_depth)
        return stack;
    if (!*marker)
        *marker = profile_add_named_location(profile, SERIES_SHORTENED_FRAME);
    size_t leaves = max_depth / 2, roots = max_depth - leaves - 1;
    AUTO_VEC(uint32_t) kept = {0};
    vec_append(&kept, locations, leaves);
    vec_push(&kept, *marker);
    vec_append(&kept, locations + depth - roots, roots);
    return profile_add_stack(profile, kept.items, kept.count);
}

// Where a mapping starts in every upload, from any process and host.
static uint64_t lasting_start(const struct profile *profile, const struct profile_mapping *mapping)
{
    const char *name = profile_string(profile, mapping->build_id ?: mapping->filename);
    const char *file = profile_string(profile, mapping->filename);
    bool is_file = *file && (*file != '[' || text_equal(file, "[vdso]"));
    // Anything so large is a producer's way to say that it has already converted the addresses.
    if (!is_file || (mapping->file_offset | (mapping->limit - mapping->start)) >> BASE_SHIFT)
        return mapping->start;
    uint64_t base = (1 + XXH3_64bits(name, strlen(name)) % BASE_COUNT) << BASE_SHIFT;
    return base + mapping->file_offset;
}

// Parca joins the mappings of a file without moving their addresses, so under ASLR a frame would
// show at a false offset. The other backends store a location once for each address.
static void undo_aslr(struct profile *profile)
{
    AUTO_FREE uint64_t *shifts = xcalloc(profile->mappings.count + 1, sizeof(*shifts));
    for (uint32_t id = 1; id <= profile->mappings.count; id++) {
        struct profile_mapping *mapping = profile_mapping(profile, id);
        shifts[id] = lasting_start(profile, mapping) - mapping->start;
        mapping->start += shifts[id];
        mapping->limit += shifts[id];
    }
    VEC_FOREACH (location, &profile->locations) {
        if (location->address)
            location->address += shifts[location->mapping];
    }
}

void series_shape(struct profile *profile, const struct series_rules *rules)
{
    undo_aslr(profile);
    instances_count(rules->instances, profile, rules->is_repeat);
    AUTO_VEC(uint32_t) shaped = {0};
    for (size_t id = 0, count = intern_count(&profile->label_sets); id < count; id++)
        vec_push(&shaped, shape_labels(profile, id, rules));

    struct intern samples = profile->samples;
    AUTO_FREE int64_t *values = profile->values.items;
    profile->samples = (struct intern){0};
    memset(&profile->values, 0, sizeof(profile->values));
    uint32_t marker = 0;
    for (size_t index = 0; index < intern_count(&samples) && shaped.items; index++) {
        struct profile_sample sample =
            *(const struct profile_sample *)intern_bytes(&samples, index);
        sample.labels = shaped.items[sample.labels];
        sample.stack = shorten(profile, sample.stack, rules->max_depth, &marker);
        profile_add_sample(profile, sample, values + index * profile->sample_types.count);
    }
    intern_free(&samples);
}
