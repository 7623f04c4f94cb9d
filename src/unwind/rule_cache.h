// The tables of rules that have been needed so far, by object. They outlast its file and its
// processes. The cache belongs to one thread.
#pragma once

#include "base/reader.h"
#include "unwind/rule.h"

struct rule_cache;

// The rule holds until the cache is next changed.
struct cached_rule {
    const struct rule *rule; // NULL if there is none
    bool cannot_return_here; // the next offset is no return address
    uint16_t reach;          // of the call that ends here, in the view of calls
};

// Its bound grows with `scale`, which is 1 for a small host.
struct rule_cache *rule_cache_new(size_t scale);
void rule_cache_free(struct rule_cache *cache);

// Before many lookups that follow a pause.
void rule_cache_warm(const struct rule_cache *cache);
struct cached_rule rule_cache_find(struct rule_cache *cache, uint64_t object_id, uint64_t offset);
// Checks and copies encoded tables (unwind/rule_tables.h), which are not trusted. False if they are
// not sound. When the cache is full, the tables that have gone unused for longest make room first.
bool rule_cache_add(struct rule_cache *cache, uint64_t object_id, struct reader encoded);
void rule_cache_forget(struct rule_cache *cache, uint64_t object_id);

// Of rows.
size_t rule_cache_count(const struct rule_cache *cache);
size_t rule_cache_memory(const struct rule_cache *cache);
