#include "recorder/slow_calls.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/moments.h"
#include "sample/probe_source.h"

struct slow_calls {
    struct profile *profile;
    uint64_t started_at;
    uint64_t horizon; // earlier moments are gone
    VEC(struct wall_moment) moments;
    VEC(struct slow_call) calls;
    uint32_t unsampled_stack;
    uint64_t kept_calls, cut_calls;
    VEC(struct profile_label) labels; // in the making
};

// Who makes a call: a thread, or a goroutine on any thread and on none.
struct actor {
    uint64_t process, id;
};

struct slow_calls *slow_calls_new(struct profile *profile, uint64_t started_at)
{
    struct slow_calls *slow = NEW(struct slow_calls);
    uint32_t location = profile_add_named_location(profile, PROFILE_UNSAMPLED_FRAME);
    *slow = (struct slow_calls){.profile = profile,
                                .started_at = started_at,
                                .unsampled_stack = profile_add_stack(profile, &location, 1)};
    return slow;
}

void slow_calls_free(struct slow_calls *slow)
{
    if (!slow)
        return;
    vec_free(&slow->moments);
    vec_free(&slow->calls);
    vec_free(&slow->labels);
    free(slow);
}

static struct actor actor_of_call(const struct slow_call *call)
{
    return (struct actor){call->pid, call->goroutine ?: (uint64_t)call->tid};
}

static struct actor actor_of_moment(const struct wall_moment *moment, bool by_goroutine)
{
    return (struct actor){moment->pid, by_goroutine ? moment->goroutine : (uint64_t)moment->tid};
}

static int compare_actors(struct actor a, struct actor b)
{
    return COMPARE(a.process, b.process) ?: COMPARE(a.id, b.id);
}

static int compare_moments(const void *a, const void *b, void *by_goroutine)
{
    const struct wall_moment *left = a, *right = b;
    return compare_actors(actor_of_moment(left, *(bool *)by_goroutine),
                          actor_of_moment(right, *(bool *)by_goroutine))
               ?: COMPARE(left->time, right->time);
}

// An outer call comes before those within it.
static int compare_calls(const void *a, const void *b)
{
    const struct slow_call *left = a, *right = b;
    return compare_actors(actor_of_call(left), actor_of_call(right))
               ?: COMPARE(left->start, right->start) ?: COMPARE(right->end, left->end);
}

static void add_text_label(struct slow_calls *slow, const char *key, string_id text)
{
    vec_push(&slow->labels, {.key = profile_add_string(slow->profile, key), .text = text});
}

// Begins the labels with those of a set.
static void take_labels(struct slow_calls *slow, uint32_t set, bool with_state)
{
    size_t count;
    const struct profile_label *labels = profile_labels(slow->profile, set, &count);
    slow->labels.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (with_state ||
            !text_equal(profile_string(slow->profile, labels[i].key), PROFILE_STATE_LABEL))
            vec_push(&slow->labels, labels[i]);
    }
}

static void take_ids(struct slow_calls *slow, const struct slow_call *call)
{
    slow->labels.count = 0;
    vec_push(&slow->labels, {.key = profile_add_string(slow->profile, "pid"), .number = call->pid});
    vec_push(&slow->labels, {.key = profile_add_string(slow->profile, "tid"), .number = call->tid});
}

static void put(struct slow_calls *slow, struct wall_moment moment, string_id function,
                string_id name)
{
    add_text_label(slow, PROBE_LABEL, function);
    add_text_label(slow, PROFILE_CALL_LABEL, name);
    moment.sample.labels =
        profile_add_label_set(slow->profile, slow->labels.items, slow->labels.count);
    wall_moment_add(&moment, slow->profile, slow->started_at);
}

// Such as "312ms at 2.310s #4", where the number tells apart calls that are alike.
static string_id name_call(struct slow_calls *slow, const struct slow_call *call)
{
    if (++slow->kept_calls > MAX_NAMED_CALLS)
        return profile_add_string(slow->profile, "other");
    uint64_t since_start = call->start - MIN(call->start, slow->started_at);
    AUTO_FREE char *name =
        xasprintf("%s at %.3fs #%" PRIu64, format_rough_duration(call->end - call->start).text,
                  (double)since_start / SECOND, slow->kept_calls);
    return profile_add_string(slow->profile, name);
}

static struct wall_moment part_within(struct wall_moment moment, const struct slow_call *call)
{
    if (!moment.span)
        return moment;
    uint64_t start = MAX(moment.time, call->start), end = MIN(moment.time + moment.span, call->end);
    int64_t span = (int64_t)(end - start);
    moment.value = moment_share(moment.value, span, moment.span);
    moment.time = start;
    moment.span = span;
    return moment;
}

// An estimate stands for time in many calls, and gets no more than this one has room for. It is not
// raised, as the time that is left may have been spent in any way.
static void keep_call(struct slow_calls *slow, const struct slow_call *call,
                      const struct wall_moment *moments, size_t count)
{
    int64_t left = (int64_t)(call->end - call->start), seen = 0, estimated = 0;
    for (size_t i = 0; i < count; i++) {
        struct wall_moment part = part_within(moments[i], call);
        seen += part.span;
        estimated += part.value - part.span;
    }
    int64_t room = MAX(left - seen, 0);
    string_id name = name_call(slow, call);
    for (size_t i = 0; i < count; i++) {
        struct wall_moment part = part_within(moments[i], call);
        int64_t estimate = part.value - part.span;
        int64_t granted = estimated > room ? moment_share(estimate, room, estimated) : estimate;
        room -= granted;
        estimated -= estimate;
        part.value = part.span + granted;
        left -= part.value;
        take_labels(slow, part.sample.labels, true);
        put(slow, part, call->function, name);
    }
    if (left <= 0)
        return;
    if (count)
        take_labels(slow, moments[count - 1].sample.labels, false);
    else
        take_ids(slow, call);
    struct wall_moment rest = {.time = call->start,
                               .value = left,
                               .sample.stack = slow->unsampled_stack,
                               .tid = count ? moments[count - 1].tid : call->tid};
    put(slow, rest, call->function, name);
}

// Of the calls that began before a time, and are those of goroutines or else of threads.
static void keep_calls(struct slow_calls *slow, uint64_t before, bool by_goroutine)
{
    const struct wall_moment *moments = slow->moments.items;
    const struct slow_call *outer = NULL;
    size_t count = slow->moments.count, first = 0;
    VEC_FOREACH (call, &slow->calls) {
        struct actor actor = actor_of_call(call);
        if (!call->goroutine == by_goroutine || call->start >= before)
            continue;
        if (outer && !compare_actors(actor_of_call(outer), actor) && call->start < outer->end)
            continue;
        if (!outer && count)
            qsort_r(slow->moments.items, count, sizeof(*moments), compare_moments, &by_goroutine);
        outer = call;
        while (first < count &&
               (compare_actors(actor_of_moment(&moments[first], by_goroutine), actor)
                    ?: COMPARE(moments[first].time + moments[first].span, call->start + 1)) < 0)
            first++;
        size_t end = first;
        while (end < count &&
               !compare_actors(actor_of_moment(&moments[end], by_goroutine), actor) &&
               moments[end].time < call->end)
            end++;
        // A wait that polls have seen may span short runs of its goroutine from before the call.
        AUTO_VEC(struct wall_moment) within = {0};
        for (size_t i = first; i < end; i++) {
            if (moments[i].time + moments[i].span > call->start)
                vec_push(&within, moments[i]);
        }
        keep_call(slow, call, within.items, within.count);
    }
}

// Keeps the calls that began before a time, and forgets all that is earlier than that.
static void advance(struct slow_calls *slow, uint64_t horizon)
{
    vec_sort(&slow->calls, compare_calls);
    keep_calls(slow, horizon, false);
    keep_calls(slow, horizon, true);
    struct slow_call outer = {0};
    size_t calls = 0, moments = 0;
    VEC_FOREACH (call, &slow->calls) {
        if (!compare_actors(actor_of_call(&outer), actor_of_call(call)) && call->start < outer.end)
            continue;
        if (call->start < horizon)
            outer = *call;
        else
            slow->calls.items[calls++] = *call;
    }
    VEC_FOREACH (moment, &slow->moments) {
        if (moment->time + moment->span >= horizon)
            slow->moments.items[moments++] = *moment;
    }
    slow->calls.count = calls;
    slow->moments.count = moments;
    slow->horizon = MAX(slow->horizon, horizon);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

// Gives up the earlier half of whichever is full.
static void make_room(struct slow_calls *slow)
{
    AUTO_VEC(uint64_t) times = {0};
    if (slow->moments.count >= MAX_WAITING) {
        VEC_FOREACH (moment, &slow->moments)
            vec_push(&times, moment->time + moment->span);
    } else if (slow->calls.count >= MAX_WAITING) {
        VEC_FOREACH (call, &slow->calls)
            vec_push(&times, call->start);
    }
    if (!times.count)
        return;
    vec_sort(&times, compare_times);
    advance(slow, times.items[times.count / 2] + 1);
}

void slow_calls_add_moment(struct slow_calls *slow, const struct wall_moment *moment)
{
    vec_push(&slow->moments, *moment);
    make_room(slow);
}

void slow_calls_add_call(struct slow_calls *slow, const struct slow_call *call)
{
    slow->cut_calls += call->start < slow->horizon;
    vec_push(&slow->calls, *call);
    make_room(slow);
}

void slow_calls_finish(struct slow_calls *slow)
{
    advance(slow, UINT64_MAX);
    profile_add_comment(slow->profile, PROFILE_SLOW_CALLS_COMMENT "%" PRIu64, slow->kept_calls);
    if (slow->cut_calls)
        profile_add_comment(
            slow->profile,
            "%" PRIu64
            " of the calls were so long that their beginning is " PROFILE_UNSAMPLED_FRAME,
            slow->cut_calls);
}
