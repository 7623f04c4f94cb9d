// What the targets that make unwind rules check of them.
#pragma once

#include "fuzz.h"
#include "unwind/rule_finder.h"
#include "unwind/step.h"

#define RULES_PER_FILE 256

// The rule must be one that profd accepts from a worker. It is then followed once, over a stack of
// these bytes.
static inline void check_rule(const struct rule_draft *draft, const struct arch *arch,
                              struct reader bytes)
{
    struct packed_rule packed;
    size_t size = rule_draft_pack(draft, &packed) - offsetof(struct packed_rule, rule);
    REQUIRE(rule_is_valid(&packed.rule, size));
    if (packed.rule.kind < RULE_STEPS)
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
    rule_follow(&packed.rule, &state);
}

// Takes the file, and checks the rules for its code.
static inline void check_rules_of(struct elf_file *file)
{
    CLEANUP(rule_finder_freep) struct rule_finder *finder = rule_finder_new(file);
    const struct arch *arch = arch_of_machine(rule_finder_facts(finder).machine);
    size_t budget = RULES_PER_FILE;
    VEC_FOREACH (segment, &file->segments) {
        uint64_t offset = segment->p_offset;
        while (segment->p_flags & PF_X && offset < file->image.size && budget &&
               offset - segment->p_offset < segment->p_filesz) {
            struct rule_draft draft;
            rule_finder_find(finder, offset, &draft);
            REQUIRE(draft.start <= offset && offset < draft.end);
            check_rule(&draft, arch, file->image);
            offset = MAX(draft.end, offset + 4);
            budget--;
        }
    }
}
