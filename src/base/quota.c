#include "base/quota.h"

#include <string.h>
#include <xxhash.h>

#include "base/alloc.h"

// Past this many that are still saving up, the poorer ones start again.
#define MAX_WAITING 4096
#define SWEEP_PERIOD MINUTE

struct account {
    uint64_t time, seen_at;
    bool is_admitted;
};

void quota_free(struct quota *quota)
{
    U64MAP_FOREACH (slot, &quota->accounts)
        free(slot->value);
    u64map_free(&quota->accounts);
}

// The seed is an address, so ASLR keeps a user from choosing another's hash.
static uint64_t hash_of(const char *key)
{
    return XXH3_64bits_withSeed(key, strlen(key), (uintptr_t)hash_of);
}

static bool drop_if_idle(void *value, void *context)
{
    struct quota *quota = context;
    struct account *account = value;
    if (quota->now - account->seen_at < QUOTA_IDLE_TIME)
        return false;
    quota->admitted -= account->is_admitted;
    free(account);
    return true;
}

static bool drop_if_poor(void *value, void *context)
{
    struct account *account = value;
    if (account->is_admitted || account->time > ((struct quota *)context)->poverty_line)
        return false;
    free(account);
    return true;
}

void quota_set_time(struct quota *quota, uint64_t now)
{
    quota->now = MAX(quota->now, now);
    if (quota->now >= quota->next_sweep) {
        u64map_filter(&quota->accounts, drop_if_idle, quota);
        quota->next_sweep = quota->now + SWEEP_PERIOD;
    }
    size_t waiting = quota->accounts.count - quota->admitted;
    if (waiting <= MAX_WAITING)
        return;
    // At most half can have more than twice the mean.
    uint64_t total = 0;
    U64MAP_FOREACH (slot, &quota->accounts) {
        const struct account *account = slot->value;
        total += account->is_admitted ? 0 : account->time;
    }
    quota->poverty_line = total / waiting * 2;
    u64map_filter(&quota->accounts, drop_if_poor, quota);
}

static bool can_pay(const struct quota *quota, const struct account *account)
{
    return quota->admitted < quota->free_keys ||
           account->time >> (quota->admitted - quota->free_keys) / QUOTA_KEYS_PER_PRICE_STEP >=
               QUOTA_PRICE;
}

void quota_spend(struct quota *quota, const char *key, uint64_t time)
{
    uint64_t hash = hash_of(key);
    struct account *account = u64map_get(&quota->accounts, hash);
    if (!account) {
        account = NEW(struct account);
        u64map_put(&quota->accounts, hash, account);
    }
    account->time += time;
    account->seen_at = quota->now;
    if (!account->is_admitted && can_pay(quota, account)) {
        account->is_admitted = true;
        quota->admitted++;
    }
}

bool quota_admits(const struct quota *quota, const char *key)
{
    const struct account *account = u64map_get(&quota->accounts, hash_of(key));
    return account && account->is_admitted;
}
