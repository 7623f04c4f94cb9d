// The rules that have been needed so far, by file and range of offsets. It belongs to one thread.
#pragma once

#include "unwind/rule.h"

struct rule_cache;

// The rule holds until the next call of rule_cache_add().
struct cached_rule {
    const struct rule *rule; // NULL if there is none
    bool cannot_return_here; // the next offset is no return address
};

// `scale` multiplies its bound.
struct rule_cache *rule_cache_new(size_t scale);
void rule_cache_free(struct rule_cache *cache);

struct cached_rule rule_cache_find(struct rule_cache *cache, uint64_t object_id, uint64_t offset);
// `offset` lies in the rule's range and has no rule yet. When the cache is full, the files that
// have gone unused for longest make room.
void rule_cache_add(struct rule_cache *cache, uint64_t object_id, uint64_t offset,
                    const struct packed_rule *packed);
size_t rule_cache_count(const struct rule_cache *cache);
