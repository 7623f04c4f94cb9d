// Admits a number of keys at first sight, and further ones once they have used enough time. The
// price doubles with each step of further keys, so their number grows only with the logarithm of
// the time that is spent. It keeps a flood from making series in a backend without end.
#pragma once

#include "base/clock.h"
#include "base/u64map.h"

#define QUOTA_PRICE (250 * MILLISECOND)
#define QUOTA_KEYS_PER_PRICE_STEP 200
// A key that has spent nothing for this long makes room.
#define QUOTA_IDLE_TIME HOUR
// What to spend for an event that has no duration, such as a probe's on a function's entry.
#define QUOTA_TIME_OF_EVENT MILLISECOND

// Set `free_keys`, and leave the rest zeroed.
struct quota {
    size_t free_keys;

    struct u64map accounts; // by the hash of the key
    size_t admitted;
    uint64_t now, next_sweep;
    uint64_t poverty_line;
};

void quota_free(struct quota *quota);
// Moves its clock on, but never back.
void quota_set_time(struct quota *quota, uint64_t now);
void quota_spend(struct quota *quota, const char *key, uint64_t time);
bool quota_admits(const struct quota *quota, const char *key);
