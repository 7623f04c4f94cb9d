#include "recorder/open_samples.h"

#include "base/clock.h"

// A call that an exception has ended stays open. With this many, those past an age are given up.
#define MANY_OPEN_CALLS 8192
#define STALE_CALL_AGE SECOND

struct open_sample {
    uint64_t id;
    uint32_t sample;
    int64_t weight;
    uint64_t since, cpu_time, queue_time;
    bool is_expected; // not in a batch yet
    bool is_over;     // and no longer in the map
    VEC(struct sample_note) kept_notes;
};

static void free_open(struct open_sample *open)
{
    vec_free(&open->kept_notes);
    free(open);
}

// For one that has left the map. Accepts NULL.
static void retire(struct open_sample *open)
{
    if (open && open->is_expected)
        open->is_over = true;
    else if (open)
        free_open(open);
}

void open_samples_free(struct open_samples *open)
{
    U64MAP_FOREACH (slot, &open->by_id)
        retire(slot->value);
    u64map_free(&open->by_id);
}

struct open_sample *open_samples_expect(struct open_samples *open,
                                        const struct sample_record *record)
{
    const struct sample_weight *weight = &record->weight;
    struct open_sample *added = NEW(struct open_sample);
    *added = (struct open_sample){.id = weight->open_id,
                                  .weight = (int64_t)weight->open_weight,
                                  .since = weight->open_since ? weight->open_since : record->time,
                                  .cpu_time = weight->open_cpu_time,
                                  .queue_time = weight->open_queue_time,
                                  .is_expected = true};
    retire(u64map_put(&open->by_id, added->id, added));
    return added;
}

void open_samples_withdraw(struct open_samples *open, struct open_sample *expected)
{
    if (!expected->is_over)
        u64map_remove(&open->by_id, expected->id);
    free_open(expected);
}

static void accrue(struct open_sample *open, struct batch *batch, uint64_t until)
{
    if (until <= open->since)
        return;
    int64_t span = (int64_t)(until - open->since);
    batch_add_moment(batch, (struct batch_moment){.time = open->since,
                                                  .span = span,
                                                  .value = open->weight * span,
                                                  .sample = open->sample});
    open->since = until;
}

static void retag(struct open_sample *open, struct batch *batch, uint64_t tag)
{
    struct batch_sample sample = *batch_sample(batch, open->sample);
    sample.tag = tag;
    open->sample = batch_intern_sample(batch, &sample);
}

static void apply(struct open_sample *open, struct batch *batch, const struct sample_note *note)
{
    if (open->is_expected) {
        vec_push(&open->kept_notes, *note);
        return;
    }
    if (note->kind == NOTE_CANCEL)
        return;
    uint64_t time = note->time + (note->kind == NOTE_LATE_END ? open->cpu_time : 0);
    // The kernel may have skipped the program that reports the wake-up.
    if (note->queue_time > open->queue_time &&
        batch_sample(batch, open->sample)->tag != note->tag) {
        accrue(open, batch, time - MIN(time, note->queue_time - open->queue_time));
        retag(open, batch, note->tag);
    }
    accrue(open, batch, time);
    if (note->kind == NOTE_CERTAIN)
        open->weight = 1;
    else if (note->kind == NOTE_RETAG)
        retag(open, batch, note->tag);
}

void open_samples_place(struct open_sample *expected, struct batch *batch, uint32_t sample)
{
    expected->sample = sample;
    expected->is_expected = false;
    VEC_FOREACH (note, &expected->kept_notes)
        apply(expected, batch, note);
    vec_free(&expected->kept_notes);
    if (expected->is_over)
        free_open(expected);
}

void open_samples_note(struct open_samples *open, struct batch *batch,
                       const struct sample_note *note)
{
    if (note->kind == NOTE_CANCEL_ALL) {
        open_samples_free(open);
        return;
    }
    if (note->kind == NOTE_CERTAIN) {
        U64MAP_FOREACH (slot, &open->by_id)
            apply(slot->value, batch, note);
        return;
    }
    struct open_sample *noted = u64map_get(&open->by_id, note->id);
    if (!noted)
        return;
    apply(noted, batch, note);
    if (note->kind != NOTE_RETAG)
        retire(u64map_remove(&open->by_id, note->id));
}

static bool drop_if_stale(void *value, void *now)
{
    bool is_stale = ((struct open_sample *)value)->since + STALE_CALL_AGE < *(uint64_t *)now;
    if (is_stale)
        retire(value);
    return is_stale;
}

void open_samples_carry(struct open_samples *open, struct batch *from, struct batch *to,
                        uint64_t until, bool counts_unfinished)
{
    if (!counts_unfinished && open->by_id.count > MANY_OPEN_CALLS)
        u64map_filter(&open->by_id, drop_if_stale, &until);
    AUTO_FREE uint32_t *stacks = xcalloc(intern_count(&from->stacks), sizeof(*stacks));
    U64MAP_FOREACH (slot, &open->by_id) {
        struct open_sample *each = slot->value;
        if (each->is_expected)
            continue;
        if (counts_unfinished)
            accrue(each, from, until);
        each->sample = batch_copy_sample(to, from, each->sample, stacks);
    }
}
