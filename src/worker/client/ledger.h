// Debts by key, each paid off as time passes. Only those that are still owed take up memory.
#pragma once

#include "base/u64map.h"

// A zeroed one is empty.
struct ledger {
    struct u64map debts;
};

void ledger_free(struct ledger *ledger);
// Takes time in proportion to the number of debtors, so it is for what is rare.
void ledger_add(struct ledger *ledger, uint64_t key, uint64_t amount, uint64_t now);
bool ledger_exceeds(const struct ledger *ledger, uint64_t key, uint64_t limit, uint64_t now);
