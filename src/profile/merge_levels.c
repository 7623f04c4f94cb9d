#include "profile/merge_levels.h"

#include "base/clock.h"

// One recording follows another even if they overlap this long, as around a daemon's reload.
#define HANDOVER_TIME ((int64_t)SECOND)

struct held_sample {
    int64_t pid; // or 0
    uint32_t sample;
};

struct merge_reading {
    struct reading_stamp stamp;
    uint32_t series;
    bool is_base;
    VEC(struct held_sample) samples;
    VEC(int64_t) values; // one for each level of each sample
};

static void reading_free(struct merge_reading *reading)
{
    vec_free(&reading->samples);
    vec_free(&reading->values);
    free(reading);
}

void merge_levels_free(struct merge_levels *levels)
{
    VEC_FOREACH (reading, &levels->readings)
        reading_free(*reading);
    vec_free(&levels->readings);
    vec_free(&levels->columns);
    vec_free(&levels->present);
    vec_free(&levels->stamps);
}

size_t merge_levels_memory(const struct merge_levels *levels)
{
    size_t size = 0;
    VEC_FOREACH (reading, &levels->readings)
        size += (*reading)->samples.capacity * sizeof(struct held_sample) +
                (*reading)->values.capacity * sizeof(int64_t);
    return size;
}

// Recordings that ran side by side may be of different processes, so neither follows the other.
// Nor does one of chosen targets tell what became of others.
static bool follows(const struct merge_reading *later, const struct merge_reading *earlier)
{
    struct reading_stamp a = earlier->stamp, b = later->stamp;
    return !later->series && !earlier->series && later->is_base == earlier->is_base &&
           a.host == b.host && (!b.targets || b.targets == a.targets) && b.at > a.at &&
           b.since >= a.at - MIN(HANDOVER_TIME, (a.at - a.since) / 2);
}

static void drop_replaced(struct merge_levels *levels, bool is_base)
{
    size_t kept = 0;
    VEC_FOREACH (known, &levels->readings) {
        bool is_replaced =
            levels->series && (*known)->series == levels->series && (*known)->is_base == is_base;
        VEC_FOREACH (added, &levels->present)
            is_replaced |= *added && follows(*added, *known);
        levels->has_replaced |= is_replaced;
        levels->has_outdated |= is_replaced && !(*known)->series;
        if (is_replaced)
            reading_free(*known);
        else
            levels->readings.items[kept++] = *known;
    }
    levels->readings.count = kept;
}

// NULL if its levels are to be added up, or left out.
static struct merge_reading *new_reading(struct merge_levels *levels, struct reading_stamp stamp,
                                         bool is_base)
{
    struct merge_reading reading = {.stamp = stamp, .series = levels->series, .is_base = is_base};
    if (!stamp.host && !levels->series)
        return NULL;
    VEC_FOREACH (known, &levels->readings) {
        if (follows(*known, &reading)) {
            levels->has_replaced = levels->has_outdated = true;
            return NULL;
        }
    }
    return xmemdup(&reading, sizeof(reading));
}

bool merge_levels_start(struct merge_levels *levels, const struct profile *result,
                        const struct profile *source, bool is_base)
{
    levels->columns.count = levels->stamps.count = levels->present.count = 0;
    for (size_t i = 0; i < result->sample_types.count; i++) {
        if (type_is_level(profile_string(result, result->sample_types.items[i].type)))
            vec_push(&levels->columns, i);
    }
    if (!levels->columns.count || !profile_has_levels(source))
        return false;
    levels_read_stamps(source, &levels->stamps);
    VEC_FOREACH (stamp, &levels->stamps)
        vec_push(&levels->present, new_reading(levels, *stamp, is_base));
    drop_replaced(levels, is_base);
    VEC_FOREACH (added, &levels->present) {
        if (*added)
            vec_push(&levels->readings, *added);
    }
    return true;
}

static int64_t number_of(const struct profile *profile, size_t index, const char *key)
{
    const struct profile_label *label =
        profile_find_label(profile, profile_sample(profile, index)->labels, key);
    return label ? label->number : 0;
}

struct merge_reading *merge_levels_take(struct merge_levels *levels, const struct profile *source,
                                        size_t index, int64_t *values)
{
    bool holds = false;
    VEC_FOREACH (column, &levels->columns)
        holds |= values[*column] != 0;
    if (!holds)
        return NULL;
    size_t count = levels->stamps.count;
    size_t own = count == 1 ? 0 : (size_t)number_of(source, index, LEVELS_LABEL) - 1;
    struct merge_reading *reading = own < count ? levels->present.items[own] : NULL;
    if (!reading && (own >= count || !levels->stamps.items[own].host)) {
        levels->has_undated = true;
        return NULL;
    }
    if (reading)
        vec_push(&reading->samples,
                 {.pid = number_of(source, index, "pid"), .sample = MERGE_NO_SAMPLE});
    VEC_FOREACH (column, &levels->columns) {
        if (reading)
            vec_push(&reading->values, values[*column]);
        values[*column] = 0;
    }
    return reading;
}

void merge_levels_place(struct merge_reading *reading, uint32_t sample)
{
    reading->samples.items[reading->samples.count - 1].sample = sample;
}

// For each process, when it was last read. Recordings that ran side by side may share processes.
struct last_readings {
    struct intern processes;
    VEC(int64_t) times;
};

static void last_readings_free(struct last_readings *last)
{
    intern_free(&last->processes);
    vec_free(&last->times);
}

static int64_t *last_reading_of(struct last_readings *last, const struct merge_reading *reading,
                                int64_t pid)
{
    const uint64_t key[] = {reading->stamp.host, reading->series, reading->is_base, pid};
    uint32_t id = intern_add_record(&last->processes, key, sizeof(key));
    vec_pad_with_zeros(&last->times, id + 1);
    return &last->times.items[id];
}

static uint32_t with_number(struct profile *profile, uint32_t label_set, int64_t number)
{
    size_t count;
    const struct profile_label *labels = profile_labels(profile, label_set, &count);
    AUTO_VEC(struct profile_label) more = {0};
    vec_append(&more, labels, count);
    vec_push(&more, {.key = profile_add_string(profile, LEVELS_LABEL), .number = number});
    return profile_add_label_set(profile, more.items, more.count);
}

// `number` is for its label, or 0.
static void put_reading(struct merge_levels *levels, const struct merge_reading *reading,
                        struct last_readings *last, size_t number, struct profile *result)
{
    AUTO_FREE int64_t *values = xcalloc(result->sample_types.count, sizeof(*values));
    const int64_t *next = reading->values.items;
    VEC_FOREACH (held, &reading->samples) {
        VEC_FOREACH (column, &levels->columns)
            values[*column] = *next++;
        bool is_outdated =
            held->pid && *last_reading_of(last, reading, held->pid) > reading->stamp.at;
        levels->has_outdated |= is_outdated;
        if (held->sample == MERGE_NO_SAMPLE || is_outdated)
            continue;
        struct profile_sample sample = *profile_sample(result, held->sample);
        if (number)
            sample.labels = with_number(result, sample.labels, (int64_t)number);
        profile_add_sample(result, sample, values);
    }
}

// Those of a base are not described: a difference is not merged further by time.
static size_t count_described(const struct merge_levels *levels)
{
    size_t count = 0;
    VEC_FOREACH (reading, &levels->readings)
        count += !(*reading)->is_base;
    return count ? count + levels->has_undated : 0;
}

bool merge_levels_finish(struct merge_levels *levels, struct profile *result)
{
    CLEANUP(last_readings_free) struct last_readings last = {0};
    VEC_FOREACH (reading, &levels->readings) {
        VEC_FOREACH (held, &(*reading)->samples) {
            int64_t *time = last_reading_of(&last, *reading, held->pid);
            *time = MAX(*time, (*reading)->stamp.at);
        }
    }
    bool are_several = count_described(levels) > 1;
    size_t number = 0;
    VEC_FOREACH (reading, &levels->readings)
        put_reading(levels, *reading, &last, are_several && !(*reading)->is_base ? ++number : 0,
                    result);
    return levels->has_replaced || are_several || levels->readings.count > 1;
}

// Two series are two hosts, also under one name, and must stay so when the result is read again.
static struct reading_stamp own_stamp(const struct merge_levels *levels,
                                      const struct merge_reading *reading)
{
    struct reading_stamp stamp = reading->stamp;
    VEC_FOREACH (other, &levels->readings) {
        if (stamp.host && !(*other)->is_base && (*other)->series &&
            (*other)->series < reading->series && (*other)->stamp.host == reading->stamp.host)
            stamp.host += 2;
    }
    return stamp;
}

void merge_levels_describe(const struct merge_levels *levels, struct profile *result)
{
    size_t count = count_described(levels);
    if (!count)
        return;
    AUTO_FREE reading_stamps implied = {0};
    levels_read_stamps(result, &implied);
    VEC_FOREACH (reading, &levels->readings) {
        struct reading_stamp stamp = own_stamp(levels, *reading);
        if (!(*reading)->is_base &&
            (count > 1 || memcmp(&stamp, implied.items, sizeof(stamp)) != 0))
            levels_add_stamp(result, stamp);
    }
    if (levels->has_undated)
        levels_add_stamp(result, (struct reading_stamp){0});
}
