#include "worker/client/ledger.h"

#include "base/clock.h"
#include "unit.h"

static void a_debt_is_its_debtors_alone_and_goes_once_it_is_paid(UNUSED void **state)
{
    CLEANUP(ledger_free) struct ledger ledger = {0};
    ledger_add(&ledger, 1, 3 * SECOND, 0);
    assert_false(ledger_exceeds(&ledger, 1, 3 * SECOND, 0));
    ledger_add(&ledger, 1, 3 * SECOND, SECOND);
    assert_true(ledger_exceeds(&ledger, 1, 3 * SECOND, SECOND));
    assert_false(ledger_exceeds(&ledger, 2, 0, SECOND));
    assert_false(ledger_exceeds(&ledger, 1, 3 * SECOND, 3 * SECOND));

    ledger_add(&ledger, 2, SECOND, 6 * SECOND);
    assert_int_equal(ledger.debts.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_debt_is_its_debtors_alone_and_goes_once_it_is_paid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
