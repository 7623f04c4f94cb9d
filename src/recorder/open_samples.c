#include "recorder/open_samples.h"

#include "base/clock.h"
#include "event_types.h"

// A call that an exception has ended stays open. With this many, those past an age are given up.
#define MANY_OPEN_CALLS 8192
#define STALE_CALL_AGE SECOND
#define NO_SAMPLE UINT32_MAX

struct open_sample {
    uint64_t id, goroutine;
    uint32_t sample, waker; // in the batch, or NO_SAMPLE
    int64_t count;          // that no moment has yet
    int64_t weight;
    uint64_t since;      // up to here it has its time
    uint64_t certain_at; // from here on its weight is 1
    uint64_t seen_at;    // it was still open then
    uint64_t cpu_time, queue_time, throttled_time;
    bool is_asleep;
    bool expects_sample, expects_waker;
    bool has_ended; // so it is in the list, and not in the map
    LIST_ENTRY(open_sample) link;
    VEC(struct sample_note) kept_notes;
};

static bool is_expecting(const struct open_sample *open)
{
    return open->expects_sample || open->expects_waker;
}

static void free_open(struct open_sample *open)
{
    vec_free(&open->kept_notes);
    free(open);
}

static void add_moment(struct open_sample *open, struct batch *batch, uint32_t sample,
                       uint64_t until, int64_t weight)
{
    int64_t span = (int64_t)(until - open->since);
    batch_add_moment(batch, (struct batch_moment){.time = open->since,
                                                  .span = span,
                                                  .count = open->count,
                                                  .value = weight * span,
                                                  .goroutine = open->goroutine,
                                                  .sample = sample});
    open->count = 0;
    open->since = until;
}

// Gives it its time up to `until`, and its count in any case.
static void accrue(struct open_sample *open, struct batch *batch, uint64_t until)
{
    until = MAX(until, open->since);
    if (open->sample == NO_SAMPLE || (until == open->since && !open->count))
        return;
    uint64_t tag = batch_sample(batch, open->sample)->tag;
    uint32_t sample = open->waker != NO_SAMPLE && tag == WAIT_SLEEPING
                          ? batch_add_woken(batch, open->sample, open->waker)
                          : open->sample;
    open->throttled_time += tag == WAIT_THROTTLED ? until - open->since : 0;
    if (open->since < open->certain_at && open->certain_at < until)
        add_moment(open, batch, sample, open->certain_at, open->weight);
    add_moment(open, batch, sample, until, open->since < open->certain_at ? open->weight : 1);
}

// For one that has left the map. Accepts NULL.
static void retire(struct open_samples *all, struct open_sample *open)
{
    if (open && is_expecting(open)) {
        open->has_ended = true;
        LIST_INSERT_HEAD(&all->ended, open, link);
    } else if (open) {
        free_open(open);
    }
}

void open_samples_free(struct open_samples *open)
{
    U64MAP_FOREACH (slot, &open->by_id)
        retire(open, slot->value);
    u64map_free(&open->by_id);
}

static struct open_sample *expect_waker(struct open_samples *open, uint64_t id)
{
    struct open_sample *woken = u64map_get(&open->by_id, id);
    if (!woken || woken->expects_waker || woken->waker != NO_SAMPLE)
        return NULL;
    woken->expects_waker = true;
    return woken;
}

struct open_sample *open_samples_expect(struct open_samples *open, const struct sample *sample)
{
    const struct sample_record *record = sample->record;
    const struct sample_weight *weight = &record->weight;
    if (sample_is_of_waker(sample))
        return expect_waker(open, weight->open_id);
    struct open_sample *added = NEW(struct open_sample);
    *added = (struct open_sample){
        .id = weight->open_id,
        .goroutine = record->goroutine,
        .sample = NO_SAMPLE,
        .waker = NO_SAMPLE,
        .count = weight->values[0],
        .weight = (int64_t)weight->open_weight,
        .since = weight->open_since ? MAX(weight->open_since, open->counted_until) : record->time,
        .certain_at = weight->open_weight > 1 ? UINT64_MAX : 0,
        .cpu_time = weight->open_cpu_time,
        .queue_time = weight->open_queue_time,
        .is_asleep = weight->tag == WAIT_SLEEPING,
        .expects_sample = true};
    retire(open, u64map_put(&open->by_id, added->id, added));
    return added;
}

uint64_t open_sample_end(const struct open_sample *expected)
{
    size_t count = expected->kept_notes.count;
    if (!expected->has_ended)
        return UINT64_MAX;
    return count ? expected->kept_notes.items[count - 1].time : 0;
}

static void retag(struct open_sample *open, struct batch *batch, uint64_t tag)
{
    struct batch_sample sample = *batch_sample(batch, open->sample);
    sample.tag = tag;
    open->sample = batch_intern_sample(batch, &sample);
}

// The kernel tells only for how long a thread was throttled. That is taken to have come first.
static void end(struct open_sample *open, struct batch *batch, const struct sample_note *note)
{
    uint64_t time = note->time + (note->kind == NOTE_LATE_END ? open->cpu_time : 0);
    // The kernel may have skipped the program that reports the wake-up.
    if (note->queue_time > open->queue_time &&
        batch_sample(batch, open->sample)->tag == WAIT_SLEEPING) {
        accrue(open, batch, time - MIN(time, note->queue_time - open->queue_time));
        retag(open, batch, WAIT_RUNNABLE);
    }
    if (note->throttled_time && batch_sample(batch, open->sample)->tag != WAIT_SLEEPING) {
        uint64_t left = note->throttled_time - MIN(note->throttled_time, open->throttled_time);
        retag(open, batch, WAIT_THROTTLED);
        accrue(open, batch, open->since + MIN(left, time - MIN(time, open->since)));
        retag(open, batch, WAIT_RUNNABLE);
    }
    accrue(open, batch, time);
}

static void apply(struct open_sample *open, struct batch *batch, const struct sample_note *note)
{
    if (is_expecting(open)) {
        vec_push(&open->kept_notes, *note);
    } else if (open->sample == NO_SAMPLE || note->kind == NOTE_CANCEL) {
        return;
    } else if (note->kind == NOTE_CANCEL_ALL) {
        accrue(open, batch, open->seen_at);
    } else if (note->kind == NOTE_RETAG) {
        accrue(open, batch, note->time);
        retag(open, batch, note->tag);
    } else {
        end(open, batch, note);
    }
}

static void free_if_ended(struct open_sample *open)
{
    if (!open->has_ended || is_expecting(open))
        return;
    LIST_REMOVE(open, link);
    free_open(open);
}

void open_samples_place(struct open_sample *expected, const struct sample *sample,
                        struct batch *batch, uint32_t id)
{
    bool is_waker = sample_is_of_waker(sample);
    *(is_waker ? &expected->waker : &expected->sample) = id;
    *(is_waker ? &expected->expects_waker : &expected->expects_sample) = false;
    if (is_expecting(expected))
        return;
    VEC_FOREACH (note, &expected->kept_notes)
        apply(expected, batch, note);
    vec_free(&expected->kept_notes);
    free_if_ended(expected);
}

void open_samples_withdraw(struct open_samples *open, struct open_sample *expected)
{
    expected->expects_sample = false;
    if (expected->has_ended)
        free_if_ended(expected);
    else
        retire(open, u64map_remove(&open->by_id, expected->id));
}

void open_samples_note(struct open_samples *open, struct batch *batch,
                       const struct sample_note *note)
{
    if (note->kind == NOTE_CANCEL_ALL) {
        U64MAP_FOREACH (slot, &open->by_id)
            apply(slot->value, batch, note);
        open_samples_free(open);
        open->counted_until = open->carried_at;
        return;
    }
    if (note->kind == NOTE_CERTAIN || note->kind == NOTE_ALWAYS_CERTAIN) {
        U64MAP_FOREACH (slot, &open->by_id) {
            struct open_sample *each = slot->value;
            bool was_always = note->kind == NOTE_ALWAYS_CERTAIN && each->is_asleep;
            each->certain_at = was_always ? 0 : MIN(each->certain_at, note->time);
        }
        return;
    }
    struct open_sample *noted = u64map_get(&open->by_id, note->id);
    if (!noted)
        return;
    noted->is_asleep = false;
    apply(noted, batch, note);
    if (note->kind != NOTE_RETAG)
        retire(open, u64map_remove(&open->by_id, note->id));
}

struct staleness {
    struct open_samples *all;
    uint64_t now;
};

static bool drop_if_stale(void *value, void *context)
{
    const struct staleness *staleness = context;
    bool is_stale = ((struct open_sample *)value)->since + STALE_CALL_AGE < staleness->now;
    if (is_stale)
        retire(staleness->all, value);
    return is_stale;
}

static void move(struct open_sample *open, const struct batch *from, struct batch *to,
                 uint32_t *stacks)
{
    if (open->sample != NO_SAMPLE)
        open->sample = batch_copy_sample(to, from, open->sample, stacks);
    if (open->waker != NO_SAMPLE)
        open->waker = batch_copy_sample(to, from, open->waker, stacks);
}

// A wait gets its time as late as it can, as only its end tells who woke it.
void open_samples_carry(struct open_samples *open, struct batch *from, struct batch *to,
                        struct batch_end end)
{
    U64MAP_FOREACH (slot, &open->by_id) {
        struct open_sample *each = slot->value;
        each->seen_at = end.time;
        if (!is_expecting(each) && (end.ends_profile || !end.counts_unfinished))
            accrue(each, from, end.counts_unfinished ? end.time : 0);
    }
    open->carried_at = end.time;
    if (end.ends_profile)
        open->counted_until = end.time;
    if (!end.counts_unfinished && open->by_id.count > MANY_OPEN_CALLS)
        u64map_filter(&open->by_id, drop_if_stale, &(struct staleness){open, end.time});
    AUTO_FREE uint32_t *stacks = xcalloc(intern_count(&from->stacks), sizeof(*stacks));
    U64MAP_FOREACH (slot, &open->by_id)
        move(slot->value, from, to, stacks);
    for (struct open_sample *each = LIST_FIRST(&open->ended); each; each = LIST_NEXT(each, link))
        move(each, from, to, stacks);
}
