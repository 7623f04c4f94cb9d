#include "recorder/governor.h"

#include <assert.h>

// The rest of the ceiling is for what cannot be foreseen.
#define USABLE_SHARE 0.9
// Until this much of a minute's CPU time is spent nothing is thinned, so a cold start is whole.
#define FREE_SHARE 0.5
// Thinning does not make merging or uploading stop, so they cannot take all from sampling.
#define MIN_SAMPLING_SHARE 0.25
// The time over which demand is averaged.
#define DEMAND_TIME (3.0 * SECOND)
// From this fullness on, the weight doubles at each step. Each step then lasts twice as long as the
// one before, so the second half of the memory takes over 60 times as long to fill as the first.
#define FIRST_FULLNESS 0.5
#define FULLNESS_STEPS 8

static struct governor_second *second_at(struct governor *governor, uint64_t number)
{
    return &governor->seconds[number % ARRAY_SIZE(governor->seconds)];
}

void governor_init(struct governor *governor, double ceiling, uint32_t max_weight,
                   const struct governor_reading *first)
{
    assert(ceiling > 0 && max_weight > 0);
    *governor = (struct governor){
        .ceiling = ceiling, .max_weight = max_weight, .last = *first, .weight = 1};
}

static uint64_t growth(uint64_t before, uint64_t after)
{
    return after - MIN(before, after);
}

static void account(struct governor *governor, const struct governor_reading *reading)
{
    const struct governor_reading *last = &governor->last;
    uint64_t present = reading->time / SECOND;
    uint64_t passed = MIN(present - last->time / SECOND, ARRAY_SIZE(governor->seconds));
    for (uint64_t back = 0; back < passed; back++)
        *second_at(governor, present - back) = (struct governor_second){0};
    uint64_t sampling = growth(last->sampling_cost, reading->sampling_cost);
    second_at(governor, present)->cost += MAX(growth(last->cost, reading->cost), sampling);
    second_at(governor, present)->sampling_cost += sampling;

    double elapsed = (double)(reading->time - last->time);
    governor->demand = (governor->demand * DEMAND_TIME + (double)sampling * governor->weight) /
                       (DEMAND_TIME + elapsed);
    governor->last = *reading;
}

static uint32_t weight_for_ceiling(struct governor *governor)
{
    double minute = (double)GOVERNOR_SECONDS * SECOND;
    double budget = governor->ceiling * USABLE_SHARE * minute, spent = 0, other = 0;
    // The highest steady rate that keeps within budget each minute that includes the present.
    double rate = budget / minute;
    uint64_t present = governor->last.time / SECOND + ARRAY_SIZE(governor->seconds);
    for (unsigned back = 0; back < GOVERNOR_SECONDS; back++) {
        const struct governor_second *second = second_at(governor, present - back);
        spent += (double)second->cost;
        other += (double)(second->cost - second->sampling_cost);
        rate = MIN(rate, (budget - spent) / (double)((GOVERNOR_SECONDS - back) * SECOND));
    }
    // Once thinning has begun it goes on as long as it is needed, or it would come in bursts.
    if (spent < budget * FREE_SHARE && governor->weight == 1)
        return 1;
    double allowed = MAX(rate - other / minute, rate * MIN_SAMPLING_SHARE);
    if (governor->demand >= allowed * (governor->max_weight - 1))
        return governor->max_weight;
    return 1 + (uint32_t)(governor->demand / allowed);
}

static uint32_t weight_for_memory(double fullness)
{
    if (fullness < FIRST_FULLNESS)
        return 1;
    double steps = (fullness - FIRST_FULLNESS) / (1 - FIRST_FULLNESS) * FULLNESS_STEPS;
    return 2U << (unsigned)MIN(steps, FULLNESS_STEPS - 1);
}

void governor_update(struct governor *governor, const struct governor_reading *reading)
{
    assert(reading->time >= governor->last.time);
    account(governor, reading);
    governor->weight = weight_for_ceiling(governor);
}

struct thinning_order governor_order(const struct governor *governor, double fullness)
{
    uint32_t for_memory = weight_for_memory(fullness);
    if (for_memory > governor->weight)
        return (struct thinning_order){.weight = for_memory, .cause = THINNING_MEMORY};
    return (struct thinning_order){.weight = governor->weight, .cause = THINNING_CEILING};
}
