// Debts by key, each paid off as time passes. Those that are paid soon take up no memory.
#pragma once

#include "base/u64map.h"

// A zeroed one is empty.
struct ledger {
    struct u64map debts;
    uint64_t next_sweep;
};

void ledger_free(struct ledger *ledger);
void ledger_add(struct ledger *ledger, uint64_t key, uint64_t amount, uint64_t now);
bool ledger_exceeds(const struct ledger *ledger, uint64_t key, uint64_t limit, uint64_t now);
