#include "unwind/rule_cache.h"

#include "base/intern.h"
#include "base/u64map.h"

// 2 MiB of ranges, at a scale of 1. An hour of clang++ needs about a third of that.
#define MAX_RANGES (128 * KIB)
// Real code has a few thousand distinct rules of under 100 bytes.
#define MAX_RULE_BYTES (2 * MIB)
#define MAX_RANGE_LENGTH (1U << 30)

struct range {
    uint64_t start;
    uint32_t length : 31;
    uint32_t may_end_in_call : 1;
    uint32_t rule;
};

struct file_rules {
    VEC(struct range) ranges; // sorted
    uint64_t last_used;
};

struct rule_cache {
    struct u64map files;
    struct intern rules;
    size_t range_count, max_ranges;
    uint64_t clock;
    uint64_t evict_before;
};

struct rule_cache *rule_cache_new(size_t scale)
{
    struct rule_cache *cache = NEW(struct rule_cache);
    cache->max_ranges = MAX_RANGES * scale;
    return cache;
}

static bool drop_if_old(void *value, void *context)
{
    struct rule_cache *cache = context;
    struct file_rules *file = value;
    if (file->last_used >= cache->evict_before)
        return false;
    cache->range_count -= file->ranges.count;
    vec_free(&file->ranges);
    free(file);
    return true;
}

static void evict(struct rule_cache *cache, uint64_t before)
{
    cache->evict_before = before;
    u64map_filter(&cache->files, drop_if_old, cache);
}

void rule_cache_free(struct rule_cache *cache)
{
    evict(cache, cache->clock + 1);
    u64map_free(&cache->files);
    intern_free(&cache->rules);
    free(cache);
}

static void make_room(struct rule_cache *cache)
{
    if (intern_memory(&cache->rules) > MAX_RULE_BYTES) {
        evict(cache, cache->clock + 1);
        intern_free(&cache->rules);
    }
    if (cache->range_count < cache->max_ranges)
        return;
    for (uint64_t age = cache->clock / 2; cache->range_count > cache->max_ranges * 3 / 4; age /= 2)
        evict(cache, cache->clock + 1 - age);
}

// The first range that starts above the offset.
static size_t position_after(const struct file_rules *file, uint64_t offset)
{
    return COUNT_LEADING(i, file->ranges.count, file->ranges.items[i].start <= offset);
}

struct cached_rule rule_cache_find(struct rule_cache *cache, uint64_t object_id, uint64_t offset)
{
    struct file_rules *file = u64map_get(&cache->files, object_id);
    size_t after = file ? position_after(file, offset) : 0;
    const struct range *range = after ? &file->ranges.items[after - 1] : NULL;
    if (!range || offset - range->start >= range->length)
        return (struct cached_rule){0};
    file->last_used = ++cache->clock;
    return (struct cached_rule){
        .rule = intern_bytes(&cache->rules, range->rule),
        .cannot_return_here = offset + 1 == range->start + range->length && !range->may_end_in_call,
    };
}

void rule_cache_add(struct rule_cache *cache, uint64_t object_id, uint64_t offset,
                    const struct packed_rule *packed)
{
    make_room(cache);
    struct file_rules *file = u64map_get(&cache->files, object_id);
    if (!file) {
        file = NEW(struct file_rules);
        u64map_put(&cache->files, object_id, file);
    }
    file->last_used = ++cache->clock;

    // Ranges must not overlap, whatever a file says.
    size_t after = position_after(file, offset);
    uint64_t start = MAX(packed->start, offset - MIN(offset, MAX_RANGE_LENGTH / 2));
    uint64_t end = packed->end - start > MAX_RANGE_LENGTH ? start + MAX_RANGE_LENGTH : packed->end;
    if (after)
        start =
            MAX(start, file->ranges.items[after - 1].start + file->ranges.items[after - 1].length);
    if (after < file->ranges.count)
        end = MIN(end, file->ranges.items[after].start);
    struct range range = {
        .start = start,
        .length = end - start,
        .may_end_in_call = packed->ends_in_call || end != packed->end,
        .rule = intern_add(&cache->rules, &packed->rule, rule_size(&packed->rule)),
    };
    vec_splice(&file->ranges, after, 0, &range, 1);
    cache->range_count++;
}

size_t rule_cache_count(const struct rule_cache *cache)
{
    return cache->range_count;
}
