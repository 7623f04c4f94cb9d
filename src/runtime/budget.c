#include "runtime/budget.h"

void cache_budget_remove(struct cache_budget *budget, struct cache_share *share)
{
    if (share->memory)
        LIST_REMOVE(share, link);
    budget->memory -= share->memory;
    share->memory = 0;
}

static void forget(struct cache_budget *budget, struct cache_share *share)
{
    cache_budget_remove(budget, share);
    budget->forget(share->owner);
}

// By age alone, a few large processes that take turns would push out all the small ones.
static struct cache_share *most_wasteful(const struct cache_budget *budget)
{
    struct cache_share *share, *worst = NULL;
    double most = 0;
    LIST_FOREACH (share, &budget->shares, link) {
        double waste = (double)share->memory * (double)(budget->now - share->used_at + 1);
        if (!share->is_in_use && waste > most) {
            most = waste;
            worst = share;
        }
    }
    return worst;
}

void cache_budget_settle(struct cache_budget *budget, struct cache_share *share, size_t memory,
                         uint64_t time)
{
    cache_budget_remove(budget, share);
    share->is_in_use = false;
    share->used_at = budget->now = MAX(budget->now, time);
    share->memory = memory;
    budget->memory += memory;
    if (memory)
        LIST_INSERT_HEAD(&budget->shares, share, link);
    while (budget->memory > budget->limit && (share = most_wasteful(budget)))
        forget(budget, share);
}

void cache_budget_sweep(struct cache_budget *budget, uint64_t time)
{
    for (struct cache_share *share = LIST_FIRST(&budget->shares), *next; share; share = next) {
        next = LIST_NEXT(share, link);
        if (!share->is_in_use && share->used_at + MAX_IDLE_CACHE_TIME < time)
            forget(budget, share);
    }
}
