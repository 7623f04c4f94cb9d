// What the targets that make unwind rules check of them.
#pragma once

#include "fuzz.h"
#include "rules/rule_finder.h"
#include "unwind/rule_cache.h"
#include "unwind/step.h"

#define QUERIES_PER_FILE 6
#define OBJECT_ID 1

// Follows a rule once, over a stack of these bytes.
static inline void follow_rule(const struct rule *rule, const struct arch *arch,
                               struct reader bytes)
{
    if (rule->kind < RULE_STEPS)
        return;
    static const __u64 none_missing[MAX_STACK_CHUNKS / 64];
    struct stack_memory memory = {
        .parts = {{0, MIN(bytes.size / STACK_CHUNK_SIZE, MAX_STACK_CHUNKS)}},
        .chunks = bytes.data,
        .missing_chunks = none_missing,
    };
    struct frame_state state = {arch, &memory, {.known = (1ULL << arch->register_count) - 1}};
    for (size_t i = 0; i < arch->register_count; i++)
        state.registers.values[i] = STACK_CHUNK_SIZE / 2;
    rule_follow(rule, &state);
}

// The rules must be such as profd accepts from a worker.
static inline void check_rules(const struct rule_set *set, const struct arch *arch,
                               struct reader bytes)
{
    for (size_t number = 1; number <= set->units.count;) {
        const struct rule *rule = rule_set_get(set, number);
        REQUIRE(rule_is_valid(rule, rule_size(rule)));
        follow_rule(rule, arch, bytes);
        number += rule_unit_count(rule);
    }
}

// Takes the file, and checks the tables for its code.
static inline void check_rules_of(struct elf_file *file)
{
    CLEANUP(rule_finder_freep) struct rule_finder *finder = rule_finder_new(file);
    CLEANUP(rule_tables_free) struct rule_tables tables = {0};
    uint64_t offsets[QUERIES_PER_FILE] = {file->image.size, ~RULE_VIEW_MASK};
    const uint64_t views[] = {RULE_VIEW_DERIVED, RULE_VIEW_CALLS, 0, 0, RULE_VIEW_GO_FRAMES};
    size_t count = 2;
    VEC_FOREACH (segment, &file->segments) {
        for (uint64_t into = 0;
             segment->p_flags & PF_X && into < segment->p_filesz && count < QUERIES_PER_FILE;
             into += 1 + segment->p_filesz / 4)
            offsets[count++] = (segment->p_offset + into) & ~RULE_VIEW_MASK;
    }
    for (size_t i = 0; i < count; i++)
        rule_finder_add_table(finder, offsets[i] |= views[i % ARRAY_SIZE(views)], &tables);
    check_rules(&tables.rules, arch_of_machine(rule_finder_facts(finder).machine), file->image);

    AUTO_BUFFER encoded = {0};
    rule_tables_encode(&tables, &encoded);
    struct rule_cache *cache = rule_cache_new(1);
    REQUIRE(rule_cache_add(cache, OBJECT_ID, reader_of(encoded.data, encoded.size)));
    bool is_full = tables.rules.units.count * sizeof(struct rule_unit) + MAX_RULE_SIZE >
                   MAX_RULE_UNITS * sizeof(struct rule_unit);
    for (size_t i = 0; i < count; i++)
        REQUIRE(is_full || rule_cache_find(cache, OBJECT_ID, offsets[i]).rule);
    rule_cache_free(cache);
}
