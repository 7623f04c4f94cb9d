#include "worker/client/ledger.h"

#include "base/alloc.h"
#include "base/pacing.h"

// A sweep takes time in proportion to the number of debtors.
#define SWEEP_PERIOD SECOND

void ledger_free(struct ledger *ledger)
{
    U64MAP_FOREACH (slot, &ledger->debts)
        free(slot->value);
    u64map_free(&ledger->debts);
}

static bool drop_if_paid(void *debt, void *now)
{
    if (debt_exceeds(debt, 0, *(uint64_t *)now))
        return false;
    free(debt);
    return true;
}

void ledger_add(struct ledger *ledger, uint64_t key, uint64_t amount, uint64_t now)
{
    if (now >= ledger->next_sweep) {
        u64map_filter(&ledger->debts, drop_if_paid, &now);
        ledger->next_sweep = now + SWEEP_PERIOD;
    }
    struct debt *debt = u64map_get(&ledger->debts, key);
    if (!debt) {
        debt = NEW(struct debt);
        u64map_put(&ledger->debts, key, debt);
    }
    debt_add(debt, amount, now);
}

bool ledger_exceeds(const struct ledger *ledger, uint64_t key, uint64_t limit, uint64_t now)
{
    const struct debt *debt = u64map_get(&ledger->debts, key);
    return debt && debt_exceeds(debt, limit, now);
}
