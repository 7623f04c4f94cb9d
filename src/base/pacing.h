// When to do something again that failed, or that is dear. Times are monotonic.
#pragma once

#include "base/clock.h"
#include "base/macros.h"

// A zeroed one has never failed.
struct backoff {
    uint64_t until; // of the wait
    unsigned failures;
};

// Each wait is eight times the one before, up to a day.
static inline void backoff_fail(struct backoff *backoff, uint64_t first_wait, uint64_t now)
{
    uint64_t wait = first_wait;
    for (unsigned i = 0; i < backoff->failures && wait < DAY; i++)
        wait *= 8;
    backoff->until = now + MIN(wait, DAY);
    backoff->failures++;
}

// A debt is paid off as time passes. A zeroed one is none.
struct debt {
    uint64_t paid_at;
};

static inline void debt_add(struct debt *debt, uint64_t amount, uint64_t now)
{
    debt->paid_at = MAX(debt->paid_at, now) + amount;
}

static inline bool debt_exceeds(const struct debt *debt, uint64_t limit, uint64_t now)
{
    return debt->paid_at > now + limit;
}
