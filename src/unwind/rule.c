#include "unwind/rule.h"

static bool step_is_valid(const struct rule *rule, const struct rule_step *step, bool is_cfa)
{
    bool has_target = step->target < REGISTER_COUNT ||
                      (rule->switches_stack && register_is_parked_sp(step->target));
    if (step->kind >= STEP_KIND_COUNT || (!is_cfa && !has_target))
        return false;
    if (step->kind == STEP_SAVED_COMPUTED || step->kind == STEP_VALUE_COMPUTED)
        return step->offset >= 0 && step->offset <= rule->operation_count - step->operation_count;
    return step->base < REGISTER_COUNT ||
           (step->base >= REGISTER_SYSTEM_SP && !(step->base == REGISTER_CFA && is_cfa));
}

bool rule_is_valid(const void *bytes, size_t size)
{
    const struct rule *rule = bytes;
    if (size < sizeof(*rule) || size != rule_size(rule) || rule->kind >= RULE_KIND_COUNT ||
        rule->step_count > REGISTER_COUNT + 1 || (rule->kind >= RULE_STEPS && !rule->step_count))
        return false;
    for (size_t i = 0; i < rule->step_count; i++) {
        if (!step_is_valid(rule, &rule_steps(rule)[i], i == 0))
            return false;
    }
    return true;
}

uint16_t rule_saved_span(const struct rule *rule)
{
    const struct rule_step *steps = rule_steps(rule);
    if (rule->kind != RULE_STEPS || rule->switches_stack || steps[0].kind != STEP_VALUE ||
        steps[0].base >= REGISTER_COUNT)
        return 0;
    int32_t lowest = 0;
    for (size_t i = 1; i < rule->step_count; i++) {
        if (steps[i].kind == STEP_LOST)
            continue;
        if (steps[i].kind != STEP_SAVED || steps[i].base != REGISTER_CFA ||
            steps[i].offset > -(int32_t)sizeof(uint64_t) || steps[i].offset < -UINT16_MAX)
            return 0;
        lowest = MIN(lowest, steps[i].offset);
    }
    return -lowest;
}

void rule_draft_only(struct rule_draft *draft, enum rule_kind kind)
{
    draft->rule = (struct rule){.kind = kind};
}

void rule_draft_begin(struct rule_draft *draft, enum rule_kind kind, uint8_t base, int32_t offset)
{
    rule_draft_only(draft, kind);
    rule_draft_add(draft, REGISTER_CFA, STEP_VALUE, base, offset);
}

void rule_draft_add(struct rule_draft *draft, uint8_t target, enum step_kind kind, uint8_t base,
                    int32_t offset)
{
    if (draft->rule.step_count < ARRAY_SIZE(draft->steps))
        draft->steps[draft->rule.step_count++] = (struct rule_step){target, kind, base, 0, offset};
}
