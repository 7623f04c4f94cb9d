#include "recorder/governor.h"

#include "unit.h"

#define CEILING 0.02
#define MAX_WEIGHT 999
#define MAX_STEPS 4096
#define STEPS_A_MINUTE (MINUTE / GOVERNOR_PERIOD)

// A host on which sampling costs what the order leaves of the demand.
struct host {
    struct governor governor;
    struct governor_reading reading;
    struct thinning_order order;
    uint64_t costs[MAX_STEPS];
    size_t steps;
    uint32_t highest_weight; // of the last run
};

static void start(struct host *host)
{
    *host = (struct host){.reading = {.time = 7 * SECOND, .cost = SECOND}, .order.weight = 1};
    governor_init(&host->governor, CEILING, MAX_WEIGHT, &host->reading);
}

// The two costs are multiples of the ceiling.
static void run(struct host *host, uint64_t time, double demand, double other)
{
    host->highest_weight = 0;
    for (uint64_t step = 0; step < time / GOVERNOR_PERIOD; step++) {
        uint64_t sampling = demand * CEILING * GOVERNOR_PERIOD / host->order.weight;
        host->reading.time += GOVERNOR_PERIOD;
        host->reading.sampling_cost += sampling;
        host->reading.cost += sampling + (uint64_t)(other * CEILING * GOVERNOR_PERIOD);
        assert_true(host->steps < MAX_STEPS);
        host->costs[host->steps++] = host->reading.cost;
        governor_update(&host->governor, &host->reading);
        host->order = governor_order(&host->governor, 0);
        host->highest_weight = MAX(host->highest_weight, host->order.weight);
    }
}

// As a multiple of the ceiling.
static double minute_before(const struct host *host, size_t step)
{
    uint64_t before = step >= STEPS_A_MINUTE ? host->costs[step - STEPS_A_MINUTE] : SECOND;
    return (double)(host->costs[step] - before) / (CEILING * MINUTE);
}

static void assert_every_minute_is_under_the_ceiling(const struct host *host)
{
    for (size_t step = 0; step < host->steps; step++)
        assert_true(minute_before(host, step) <= 1);
}

static void a_cost_under_the_ceiling_is_never_thinned(UNUSED void **state)
{
    struct host host;
    start(&host);
    run(&host, 5 * MINUTE, 0.7, 0.1);
    assert_int_equal(host.highest_weight, 1);
}

static void a_cold_start_may_cost_many_times_the_ceiling(UNUSED void **state)
{
    struct host host;
    start(&host);
    run(&host, SECOND, 20, 0);
    assert_int_equal(host.highest_weight, 1);
    run(&host, 2 * MINUTE, 0.1, 0.02);
    assert_int_equal(host.highest_weight, 1);
}

static void a_steady_overload_is_thinned_to_a_good_part_of_the_ceiling(UNUSED void **state)
{
    static const double demands[] = {1.1, 2, 5, 20, 40};
    for (size_t i = 0; i < ARRAY_SIZE(demands); i++) {
        struct host host;
        start(&host);
        run(&host, 4 * MINUTE, demands[i], 0.1);
        run(&host, MINUTE, demands[i], 0.1);
        assert_every_minute_is_under_the_ceiling(&host);
        assert_true(minute_before(&host, host.steps - 1) > 0.5);
        assert_true(host.highest_weight <= 2 * demands[i]);
        assert_int_equal(host.order.cause, THINNING_CEILING);
    }
}

static void no_minute_of_a_changing_load_passes_the_ceiling(UNUSED void **state)
{
    for (uint64_t round = 0, seed = 1; round < 50; round++) {
        struct host host;
        start(&host);
        while (host.steps < 10 * STEPS_A_MINUTE) {
            uint64_t time = (1 + next_random(&seed) % 40) * SECOND;
            double demand = next_random(&seed) % 2 ? 0.2 : (double)(next_random(&seed) % 12);
            run(&host, time, demand, 0.05);
        }
        assert_every_minute_is_under_the_ceiling(&host);
    }
}

static void thinning_ends_soon_after_the_load_does(UNUSED void **state)
{
    struct host host;
    start(&host);
    run(&host, 2 * MINUTE, 20, 0);
    run(&host, 20 * SECOND, 0.1, 0);
    assert_int_equal(host.order.weight, 1);
}

static void one_long_merge_does_not_thin_cheap_samples(UNUSED void **state)
{
    struct host host;
    start(&host);
    run(&host, MINUTE, 0.05, 0.02);
    run(&host, SECOND, 0.05, 30);
    assert_int_equal(host.highest_weight, 1);
    run(&host, 2 * MINUTE, 0.05, 0.02);
    assert_int_equal(host.highest_weight, 1);
}

static void a_ceiling_that_cannot_be_met_leaves_some_samples(UNUSED void **state)
{
    struct host host;
    start(&host);
    run(&host, 2 * MINUTE, 1, 3);
    assert_int_equal(host.highest_weight, MAX_WEIGHT);
    assert_int_equal(host.order.weight, MAX_WEIGHT);
}

static void what_was_spent_before_a_long_pause_is_forgotten(UNUSED void **state)
{
    struct host host;
    start(&host);
    run(&host, MINUTE, 1, 3);
    host.reading.time += HOUR;
    run(&host, GOVERNOR_PERIOD, 0.1, 0);
    assert_int_equal(host.order.weight, 1);
}

static void the_weight_doubles_as_memory_fills(UNUSED void **state)
{
    static const struct {
        double fullness;
        uint32_t weight;
    } steps[] = {{0.49, 1}, {0.5, 2}, {0.57, 4}, {0.75, 32}, {0.99, 256}, {7, 256}, {0, 1}};
    struct host host;
    start(&host);
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        struct thinning_order order = governor_order(&host.governor, steps[i].fullness);
        assert_int_equal(order.weight, steps[i].weight);
        assert_true(order.weight == 1 || order.cause == THINNING_MEMORY);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cost_under_the_ceiling_is_never_thinned),
        cmocka_unit_test(a_cold_start_may_cost_many_times_the_ceiling),
        cmocka_unit_test(a_steady_overload_is_thinned_to_a_good_part_of_the_ceiling),
        cmocka_unit_test(no_minute_of_a_changing_load_passes_the_ceiling),
        cmocka_unit_test(thinning_ends_soon_after_the_load_does),
        cmocka_unit_test(one_long_merge_does_not_thin_cheap_samples),
        cmocka_unit_test(a_ceiling_that_cannot_be_met_leaves_some_samples),
        cmocka_unit_test(what_was_spent_before_a_long_pause_is_forgotten),
        cmocka_unit_test(the_weight_doubles_as_memory_fills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
