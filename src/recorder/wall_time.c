#include "recorder/wall_time.h"

#include "recorder/wall_clock.h"

struct wall_time {
    struct wall_clock *clock;
};

struct wall_time *wall_time_new(struct profile *profile, uint64_t started_at)
{
    struct wall_time *wall = NEW(struct wall_time);
    wall->clock = wall_clock_new(profile, started_at);
    return wall;
}

void wall_time_free(struct wall_time *wall)
{
    if (!wall)
        return;
    wall_clock_free(wall->clock);
    free(wall);
}

static const struct batch_thread *thread_of(const struct batch *batch, uint32_t sample)
{
    return batch_thread(batch, batch_sample(batch, sample)->thread);
}

void wall_time_add(struct wall_time *wall, const struct batch *batch,
                   const struct profile_sample *samples)
{
    VEC_FOREACH (reading, &batch->readings) {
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
                                    .tid = thread_of(batch, moment->sample)->tid,
                                    .state = batch_sample(batch, moment->sample)->tag};
        assert(added.state < WAIT_STATE_COUNT);
        wall_clock_count(wall->clock, &added);
        wall_clock_put(wall->clock, &added);
    }
}

void wall_time_finish(struct wall_time *wall, uint64_t stopped_at)
{
    wall_clock_settle(wall->clock, stopped_at, true);
}
