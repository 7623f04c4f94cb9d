#include "report/tracks.h"

#include "base/text.h"
#include "profile/display.h"
#include "profile/kind.h"
#include "profile/moments.h"
#include "profile/slice.h"

// The year 2116. Moments can be added to it, and the sums subtracted from each other.
#define LATEST_START ((int64_t)1 << 62)

const char *const TRACK_STATE_NAMES[] = {
    [TRACK_RUNNING] = "running",   [TRACK_RUNNABLE] = "runnable", [TRACK_THROTTLED] = "throttled",
    [TRACK_SLEEPING] = "sleeping", [TRACK_CALL] = "call",         [TRACK_EVENT] = "event",
    [TRACK_OTHER] = "other",
};

// What a label set says of its samples' threads.
struct owner {
    bool is_known;
    struct track_key key;
    string_id thread, process;
    enum track_state state;
};

struct reading {
    struct tracks *tracks;
    const struct profile *profile;
    int column;
    int64_t start;
    bool has_lengths;
    enum track_state plain_state;
    VEC(struct owner) owners; // for each label set
};

static void drop_all(struct tracks *tracks)
{
    intern_free(&tracks->strings);
    intern_free(&tracks->keys);
    vec_free(&tracks->list);
    vec_free(&tracks->samples);
    vec_free(&tracks->moments);
}

void tracks_free(struct tracks *tracks)
{
    drop_all(tracks);
    vec_free(&tracks->sources);
}

void tracks_add_sample(struct tracks *tracks, size_t sample, uint32_t cell)
{
    if (!tracks->max_moments)
        return;
    vec_push(&tracks->sources, sample);
    vec_push(&tracks->samples, {.cell = cell, .task = NO_TRACK});
}

static string_id text_label(struct reading *reading, uint32_t label_set, const char *key)
{
    const struct profile_label *label = profile_find_label(reading->profile, label_set, key);
    struct short_text number;
    const char *text = label ? profile_label_text(reading->profile, label, &number) : "";
    return intern_add(&reading->tracks->strings, text, strlen(text));
}

static uint32_t number_label(const struct reading *reading, uint32_t label_set, const char *key)
{
    const struct profile_label *label = profile_find_label(reading->profile, label_set, key);
    return label ? label->number : 0;
}

static enum track_state state_of(struct reading *reading, uint32_t label_set)
{
    string_id name = text_label(reading, label_set, PROFILE_STATE_LABEL);
    for (enum track_state state = 0; name && state <= TRACK_SLEEPING; state++) {
        if (text_equal(tracks_string(reading->tracks, name), TRACK_STATE_NAMES[state]))
            return state;
    }
    return name ? TRACK_OTHER : reading->plain_state;
}

static enum track_state plain_state_of(const struct profile *profile)
{
    const struct kind *kind = kind_of(profile);
    if (kind == &KINDS[KIND_CPU])
        return TRACK_RUNNING;
    if (kind == &KINDS[KIND_PROBE])
        return TRACK_CALL;
    return kind == &KINDS[KIND_EVENT] ? TRACK_EVENT : TRACK_OTHER;
}

static const struct owner *owner_of(struct reading *reading, size_t sample)
{
    uint32_t labels = profile_sample(reading->profile, sample)->labels;
    struct owner *owner = &reading->owners.items[labels];
    if (owner->is_known)
        return owner;
    owner->is_known = true;
    owner->key.host = text_label(reading, labels, "host");
    owner->key.task = text_label(reading, labels, PROFILE_TASK_LABEL);
    owner->key.pid = number_label(reading, labels, "pid");
    owner->key.tid = number_label(reading, labels, "tid");
    owner->process = text_label(reading, labels, "comm");
    owner->thread = text_label(reading, labels, "thread_name") ?: owner->process;
    owner->state = state_of(reading, labels);
    return owner;
}

// A tid of 0 asks for the owner's task.
static uint32_t track_of(struct tracks *tracks, const struct owner *owner, uint32_t tid,
                         int64_t time)
{
    struct track_key key = owner->key;
    key.tid = tid;
    key.task = tid ? 0 : key.task;
    uint32_t id = intern_add_record(&tracks->keys, &key, sizeof(key));
    if (id == tracks->list.count)
        vec_push(&tracks->list, {.key = key, .named_at = INT64_MIN});
    struct track *track = &tracks->list.items[id];
    if (time > track->named_at) {
        track->name = key.task ?: owner->thread;
        track->process = owner->process;
        track->named_at = time;
    }
    return id;
}

static int64_t bounded(int64_t value)
{
    return MIN(MAX(value, 0), MOMENT_MAX_TIME);
}

static void add_moment(struct reading *reading, const struct profile_moment *moment,
                       uint32_t our_sample)
{
    struct tracks *tracks = reading->tracks;
    const struct owner *owner = owner_of(reading, moment->sample);
    struct track_moment added = {
        .time = reading->start + moment->time,
        .span = moment->span,
        .length = reading->has_lengths ? bounded(moment->value) : 0,
        .amount = bounded(reading->column ? moment->value : moment->count),
        .sample = our_sample,
    };
    uint32_t tid = moment->tid ?: owner->key.tid;
    added.track = track_of(tracks, owner, tid, added.time);
    struct track_sample *sample = &tracks->samples.items[our_sample];
    sample->state = owner->state;
    if (tid && owner->key.task)
        sample->task = track_of(tracks, owner, 0, added.time);
    if (!tracks->moments.count) {
        tracks->start = reading->start;
        tracks->end = reading->start;
    }
    tracks->start = MIN(tracks->start, MIN(reading->start, added.time));
    tracks->end = MAX(tracks->end, added.time + MAX(added.span, 1));
    vec_push(&tracks->moments, added);
}

static void add_moments(struct reading *reading)
{
    struct tracks *tracks = reading->tracks;
    const struct profile *profile = reading->profile;
    size_t first = tracks->samples.count - tracks->sources.count;
    // For each of the profile's samples, 1 + its index in ours, or 0 if it was not kept.
    AUTO_FREE uint32_t *ours = xcalloc(profile_sample_count(profile), sizeof(*ours));
    for (size_t i = 0; i < tracks->sources.count; i++)
        ours[tracks->sources.items[i]] = first + i + 1;
    VEC_FOREACH (moment, &profile->moments) {
        if (ours[moment->sample])
            add_moment(reading, moment, ours[moment->sample] - 1);
    }
    tracks->end = MAX(tracks->end, reading->start + profile_end(profile));
}

void tracks_end_profile(struct tracks *tracks, const struct profile *profile, int column)
{
    if (!tracks->sources.count)
        return;
    int64_t start = MIN(MAX(profile->time_nanos, 0), LATEST_START);
    bool has_times = profile->has_moments && column < 2;
    tracks->has_any_times |= has_times;
    if (!has_times) {
        tracks->lacks_times = true;
        tracks->untimed_end = MAX(tracks->untimed_end, start + profile_end(profile));
    }
    if (!tracks->lacks_times && !tracks->has_too_many) {
        intern_add(&tracks->strings, "", 0);
        struct reading reading = {
            .tracks = tracks,
            .profile = profile,
            .column = column,
            .start = start,
            .has_lengths = profile->sample_types.count > 1 &&
                           text_equal(profile_string(profile, profile->sample_types.items[1].unit),
                                      "nanoseconds"),
            .plain_state = plain_state_of(profile),
        };
        vec_reset_to_zeros(&reading.owners, intern_count(&profile->label_sets));
        add_moments(&reading);
        vec_free(&reading.owners);
        if (text_equal(profile_string(profile, profile->period_type.unit), "nanoseconds"))
            tracks->period = MAX(tracks->period, profile->period);
        tracks->counts_at_start = column == 0;
        tracks->step = MAX(tracks->step, profile->moment_step);
        tracks->has_too_many = tracks->moments.count > tracks->max_moments;
    }
    tracks->sources.count = 0;
    if (tracks->lacks_times || tracks->has_too_many)
        drop_all(tracks);
}

// Of two that start together, the one that holds the other comes first.
static int compare_moments(const void *left, const void *right)
{
    const struct track_moment *a = left, *b = right;
    return COMPARE(a->track, b->track) ?: COMPARE(a->time, b->time) ?: COMPARE(b->span, a->span)
                                                                           ?: COMPARE(a->sample, b->sample);
}

void tracks_finish(struct tracks *tracks)
{
    vec_sort(&tracks->moments, compare_moments);
    VEC_FOREACH (moment, &tracks->moments) {
        moment->time -= tracks->start;
        struct track *track = &tracks->list.items[moment->track];
        if (!track->count++)
            track->first = moment - tracks->moments.items;
    }
}

char *tracks_title(const struct tracks *tracks, const struct track *track)
{
    const char *name = tracks_string(tracks, track->name);
    if (!track->key.tid)
        return xstrdup(*name ? name : "no thread");
    return xasprintf("%s (tid %u)", *name ? name : "thread", track->key.tid);
}
