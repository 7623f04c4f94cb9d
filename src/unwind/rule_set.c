#include "unwind/rule_set.h"

#include <assert.h>

#define MIN_SLOTS 16

void rule_set_free(struct rule_set *set)
{
    vec_free(&set->units);
    free(set->slots);
    *set = (struct rule_set){0};
}

size_t rule_set_memory(const struct rule_set *set)
{
    return set->units.capacity * sizeof(struct rule_unit) + set->slot_count * sizeof(*set->slots);
}

// A worker hashes every row of CFI, and a call into xxHash would cost as much as decoding the row.
// A file cannot know the seed, so it cannot choose rules that collide.
static uint64_t hash_units(const struct rule_unit *units, size_t count)
{
    const uint64_t seed = (uintptr_t)hash_units * 0x9e3779b97f4a7c15ULL;
    uint64_t hash = ~seed << 1;
    for (size_t i = 0; i < count; i++) {
        __uint128_t product = (__uint128_t)(units[i].words[0] ^ seed) * (units[i].words[1] ^ hash);
        hash = product ^ product >> 64;
    }
    return hash;
}

// The first words hold the sizes, so a shorter rule is not read past its end.
static bool units_equal(const struct rule_unit *a, const struct rule_unit *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (a[i].words[0] != b[i].words[0] || a[i].words[1] != b[i].words[1])
            return false;
    }
    return true;
}

static inline uint16_t *find_slot(const struct rule_set *set, const struct rule_unit *units,
                                  size_t count)
{
    for (size_t i = hash_units(units, count);; i++) {
        uint16_t *slot = &set->slots[i & (set->slot_count - 1)];
        if (!*slot || units_equal(&set->units.items[*slot - 1], units, count))
            return slot;
    }
}

static void grow_slots(struct rule_set *set)
{
    free(set->slots);
    set->slot_count = MAX(2 * set->slot_count, MIN_SLOTS);
    set->slots = xcalloc(set->slot_count, sizeof(*set->slots));
    for (size_t at = 0, count; at < set->units.count; at += count) {
        count = rule_unit_count(rule_set_get(set, at + 1));
        *find_slot(set, &set->units.items[at], count) = at + 1;
    }
}

uint16_t rule_set_add(struct rule_set *set, const struct rule *rule,
                      const struct rule_operation *operations)
{
    assert(operations || !rule->operation_count);
    if (2 * set->count >= set->slot_count)
        grow_slots(set);
    // It is put in place first, and stays there only if it is new.
    size_t count = rule_unit_count(rule);
    size_t head_size = sizeof(*rule) + rule->step_count * sizeof(struct rule_step);
    vec_reserve(&set->units, count);
    struct rule_unit *units = set->units.items + set->units.count;
    units[count - 1].words[1] = 0;
    memcpy(units, rule, head_size);
    if (rule->operation_count)
        memcpy((char *)units + head_size, operations, rule->operation_count * sizeof(*operations));
    uint16_t *slot = find_slot(set, units, count);
    if (!*slot && set->units.count + count <= MAX_RULE_UNITS) {
        *slot = set->units.count + 1;
        set->units.count += count;
        set->count++;
    }
    return *slot;
}
