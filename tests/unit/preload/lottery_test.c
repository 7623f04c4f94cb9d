#include "unit.h"

#include <math.h>

#include "base/macros.h"
#include "preload/lottery.h"

#define INTERVAL ((double)(1 << INTERVAL_BITS))
#define DRAWS 1000000

static void a_weight_is_the_size_divided_by_its_chance(UNUSED void **state)
{
    for (uint64_t size = 1; size < 1ULL << 40; size += size / 7 + 1) {
        double exact = (double)size / -expm1(-(double)size / INTERVAL);
        assert_true(fabs((double)lottery_weigh(size) / exact - 1) < 1e-5);
    }
}

// So the weights of the samples add up to what was allocated.
static void an_allocation_has_that_chance(UNUSED void **state)
{
    for (uint64_t size = 8 * KIB; size <= 8 * MIB; size *= 4) {
        uint64_t dice = 1, wins = 0;
        for (int i = 0; i < DRAWS; i++)
            wins += lottery_draw(&dice) < size;
        double chance = (double)size / (double)lottery_weigh(size);
        assert_true(fabs((double)wins - chance * DRAWS) <
                    4 * sqrt(DRAWS * chance * (1 - chance)) + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_weight_is_the_size_divided_by_its_chance),
        cmocka_unit_test(an_allocation_has_that_chance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
