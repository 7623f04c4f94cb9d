#include "recorder/open_samples.h"

#include "base/clock.h"

// A call that an exception has ended stays open. With this many, those past an age are given up.
#define MANY_OPEN_CALLS 8192
#define STALE_CALL_AGE SECOND

struct open_sample {
    uint32_t sample;
    int64_t weight;
    uint64_t since, cpu_time;
};

void open_samples_free(struct open_samples *open)
{
    U64MAP_FOREACH (slot, &open->by_id)
        free(slot->value);
    u64map_free(&open->by_id);
}

void open_samples_add(struct open_samples *open, const struct sample_record *record,
                      uint32_t sample)
{
    const struct sample_weight *weight = &record->weight;
    struct open_sample *added = NEW(struct open_sample);
    *added = (struct open_sample){sample, weight->open_weight,
                                  weight->open_since ? weight->open_since : record->time,
                                  weight->open_cpu_time};
    free(u64map_put(&open->by_id, weight->open_id, added));
}

static void accrue(struct open_sample *open, struct batch *batch, uint64_t until)
{
    if (until <= open->since)
        return;
    batch_add_time(batch, open->sample, open->since, open->weight * (int64_t)(until - open->since));
    open->since = until;
}

void open_samples_note(struct open_samples *open, struct batch *batch,
                       const struct sample_note *note)
{
    if (note->kind == NOTE_CANCEL_ALL) {
        open_samples_free(open);
        return;
    }
    if (note->kind == NOTE_CERTAIN) {
        U64MAP_FOREACH (slot, &open->by_id) {
            struct open_sample *each = slot->value;
            accrue(each, batch, note->time);
            each->weight = 1;
        }
        return;
    }
    struct open_sample *noted = u64map_get(&open->by_id, note->id);
    if (!noted)
        return;
    if (note->kind != NOTE_CANCEL)
        accrue(noted, batch, note->time + (note->kind == NOTE_LATE_END ? noted->cpu_time : 0));
    if (note->kind == NOTE_RETAG) {
        struct batch_sample sample = *batch_sample(batch, noted->sample);
        sample.tag = note->tag;
        noted->sample = batch_intern_sample(batch, &sample);
    } else {
        free(u64map_remove(&open->by_id, note->id));
    }
}

static bool drop_if_stale(void *value, void *now)
{
    bool is_stale = ((struct open_sample *)value)->since + STALE_CALL_AGE < *(uint64_t *)now;
    if (is_stale)
        free(value);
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
        if (counts_unfinished)
            accrue(each, from, until);
        each->sample = batch_copy_sample(to, from, each->sample, stacks);
    }
}
