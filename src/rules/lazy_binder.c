#include "rules/lazy_binder.h"

#define PUSHED_BY_PLT 16
// stp x8, x9, [sp, #-208]!
#define SAVE_OF_ARGUMENTS 0xa9b327e8

bool lazy_binder_is_misdescribed(const struct elf_file *file, const struct cfi_function *function)
{
    if (file->header.e_machine != EM_AARCH64)
        return false;
    struct reader code = elf_file_at_address(file, function->start);
    // A mark for branch protection may come first.
    uint32_t first = reader_u32(&code), second = reader_u32(&code);
    if (first != SAVE_OF_ARGUMENTS && second != SAVE_OF_ARGUMENTS)
        return false;
    struct cfi_rows rows;
    struct rule_draft draft;
    cfi_rows_begin(&rows, function);
    cfi_rows_find(&rows, function->start + (first != SAVE_OF_ARGUMENTS) * sizeof(first), &draft);
    // It says that the return address lies above the CFA.
    const struct rule_step *last = &draft.steps[MAX(draft.rule.step_count, 1) - 1];
    return draft.rule.kind == RULE_STEPS && last->target == arch_arm64.return_address &&
           last->kind == STEP_SAVED && last->offset > 0;
}

void lazy_binder_mend(struct rule_draft *draft)
{
    for (size_t i = 0; i < draft->rule.step_count; i++) {
        struct rule_step *step = &draft->steps[i];
        if (!i && step->kind == STEP_VALUE)
            step->offset = (int32_t)((uint32_t)step->offset + PUSHED_BY_PLT);
        else if (step->kind == STEP_SAVED && step->base == REGISTER_CFA)
            step->offset = (int32_t)((uint32_t)step->offset - PUSHED_BY_PLT);
    }
}
