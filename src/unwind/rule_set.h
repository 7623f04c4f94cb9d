// Distinct rules, one after another in one piece of memory. A rule's number is its position there.
#pragma once

#include "base/vec.h"
#include "unwind/rule.h"

// The number of no rule.
#define RULE_UNKNOWN 0

struct rule_unit {
    uint64_t words[2];
};

// So that a number takes 16 bits. That is room for some 15,000 rules of one file.
#define MAX_RULE_UNITS ((size_t)UINT16_MAX)

// A zeroed one is empty.
struct rule_set {
    VEC(struct rule_unit) units;
    uint16_t *slots;
    uint32_t slot_count, count;
};

void rule_set_free(struct rule_set *set);
// The rule's steps follow it, and its operations may lie elsewhere. RULE_UNKNOWN if the set is
// full.
uint16_t rule_set_add(struct rule_set *set, const struct rule *rule,
                      const struct rule_operation *operations);
size_t rule_set_memory(const struct rule_set *set);

// It holds until the next call of rule_set_add().
static inline const struct rule *rule_set_get(const struct rule_set *set, uint16_t number)
{
    return (const struct rule *)&set->units.items[number - 1];
}

static inline size_t rule_unit_count(const struct rule *rule)
{
    return howmany(rule_size(rule), sizeof(struct rule_unit));
}
