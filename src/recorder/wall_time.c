#include "recorder/wall_time.h"

#include "recorder/slow_calls.h"
#include "recorder/wall_clock.h"

struct wall_time {
    struct profile *profile;
    const struct source *probes;
    // One of them is NULL.
    struct wall_clock *clock;
    struct slow_calls *slow;
};

struct wall_time *wall_time_new(struct profile *profile, uint64_t started_at,
                                const struct source *probes)
{
    struct wall_time *wall = NEW(struct wall_time);
    *wall = (struct wall_time){.profile = profile,
                               .probes = probes,
                               .clock = probes ? NULL : wall_clock_new(profile, started_at),
                               .slow = probes ? slow_calls_new(profile, started_at) : NULL};
    return wall;
}

void wall_time_free(struct wall_time *wall)
{
    if (!wall)
        return;
    wall_clock_free(wall->clock);
    slow_calls_free(wall->slow);
    free(wall);
}

static const struct batch_thread *thread_of(const struct batch *batch, uint32_t sample)
{
    return batch_thread(batch, batch_sample(batch, sample)->thread);
}

static int compare_readings(const void *a, const void *b)
{
    const struct batch_reading *left = a, *right = b;
    return COMPARE(left->time, right->time);
}

void wall_time_add(struct wall_time *wall, const struct batch *batch,
                   const struct profile_sample *samples)
{
    // A reading after an exec can overtake those of the old program, which may have been parked.
    AUTO_VEC(struct batch_reading) readings = {0};
    vec_append(&readings, batch->readings.items, batch->readings.count);
    vec_sort(&readings, compare_readings);
    VEC_FOREACH (reading, &readings) {
        struct wall_reading added = {.time = reading->time,
                                     .tid = thread_of(batch, reading->unsampled[0])->tid,
                                     .clocks = reading->clocks};
        for (size_t state = 0; state < WAIT_STATE_COUNT; state++)
            added.unsampled[state] = samples[reading->unsampled[state]];
        wall_clock_read(wall->clock, &added);
    }
    VEC_FOREACH (moment, &batch->moments) {
        struct wall_moment added = {.time = moment->time,
                                    .span = moment->span,
                                    .count = moment->count,
                                    .value = moment->value,
                                    .sample = samples[moment->sample],
                                    .goroutine = moment->goroutine,
                                    .pid = thread_of(batch, moment->sample)->pid,
                                    .tid = thread_of(batch, moment->sample)->tid,
                                    .state = batch_sample(batch, moment->sample)->tag};
        assert(added.state < WAIT_STATE_COUNT);
        if (wall->slow)
            slow_calls_add_moment(wall->slow, &added);
        else
            wall_clock_add(wall->clock, &added);
    }
    VEC_FOREACH (note, &batch->slow_calls) {
        const char *function = wall->probes->operations->tag_group_text(wall->probes, note->tag);
        slow_calls_add_call(wall->slow, &(struct slow_call){.start = note->call.start,
                                                            .end = note->time,
                                                            .goroutine = note->id,
                                                            .pid = (pid_t)note->call.pid,
                                                            .tid = (pid_t)note->call.tid,
                                                            .function = profile_add_string(
                                                                wall->profile, function)});
    }
}

void wall_time_finish(struct wall_time *wall, uint64_t stopped_at)
{
    if (wall->slow)
        slow_calls_finish(wall->slow);
    else
        wall_clock_settle(wall->clock, stopped_at);
}
