// Turns what is known of a frame into an unwind rule.
#include <dwarf.h>

#include "code/frame.h"

// An address as a register plus an offset.
struct way {
    uint8_t base; // NO_REGISTER if there is none
    int32_t offset;
};

// A caller's other registers are known only if each callee's rule has kept them.
static int rank_of(const struct arch *arch, uint8_t reg)
{
    return reg == arch->sp ? 3 : reg == arch->fp ? 2 : (int)(arch->callee_saved >> reg & 1);
}

static struct way way_to(const struct frame *frame, const struct arch *arch, struct value address)
{
    struct way way = {.base = NO_REGISTER};
    for (const struct fact *fact = frame->facts; fact < frame->facts + frame->count; fact++) {
        int32_t offset;
        if (fact->place.origin == ORIGIN_REGISTER && fact->place.offset < arch->register_count &&
            fact->value.origin == address.origin &&
            !__builtin_sub_overflow(address.offset, fact->value.offset, &offset) &&
            (way.base == NO_REGISTER ||
             rank_of(arch, fact->place.offset) > rank_of(arch, way.base)))
            way = (struct way){fact->place.offset, offset};
        if (way.base == arch->sp)
            break;
    }
    return way;
}

static bool add_cfa(const struct frame *frame, const struct arch *arch, struct rule_draft *draft)
{
    struct way way = way_to(frame, arch, (struct value){ORIGIN_CFA, 0});
    rule_draft_begin(draft, RULE_STEPS, way.base, way.offset);
    if (way.base != NO_REGISTER && rank_of(arch, way.base))
        return true;
    // Code that aligns the stack and needs every register keeps the old stack pointer in a slot.
    for (const struct fact *fact = frame->facts; fact < frame->facts + frame->count; fact++) {
        if (fact->place.origin < ORIGIN_STACK || fact->value.origin != ORIGIN_CFA)
            continue;
        struct way slot = way_to(frame, arch, fact->place);
        if (slot.base == NO_REGISTER)
            continue;
        const struct rule_operation operations[] = {
            {.code = DW_OP_breg0 + slot.base, .first = slot.offset},
            {.code = DW_OP_deref},
            {.code = DW_OP_plus_uconst, .first = -(int64_t)fact->value.offset},
        };
        memcpy(draft->operations, operations, sizeof(operations));
        draft->rule.operation_count = ARRAY_SIZE(operations);
        draft->steps[0] = (struct rule_step){.target = REGISTER_CFA,
                                             .kind = STEP_VALUE_COMPUTED,
                                             .operation_count = ARRAY_SIZE(operations)};
        return true;
    }
    return way.base != NO_REGISTER;
}

// A slot comes first, as it stays the same for longer.
static void improve_step(const struct frame *frame, const struct arch *arch, struct value place,
                         struct rule_step *step)
{
    if (place.origin == ORIGIN_REGISTER) {
        if (place.offset < arch->register_count &&
            (step->kind == STEP_LOST || (step->kind == STEP_VALUE && place.offset == step->target)))
            *step = (struct rule_step){step->target, STEP_VALUE, place.offset, 0, 0};
        return;
    }
    struct way way = place.origin == ORIGIN_CFA ? (struct way){REGISTER_CFA, place.offset}
                                                : way_to(frame, arch, place);
    if (way.base != NO_REGISTER)
        *step = (struct rule_step){step->target, STEP_SAVED, way.base, 0, way.offset};
}

void frame_to_rule(const struct frame *frame, const struct arch *arch, struct rule_draft *draft)
{
    struct rule_step steps[REGISTER_COUNT];
    uint64_t wanted = arch->callee_saved | 1ULL << arch->return_address;
    for (uint64_t left = wanted; left; left &= left - 1)
        steps[__builtin_ctzll(left)] =
            (struct rule_step){.target = __builtin_ctzll(left), .kind = STEP_LOST};
    for (const struct fact *fact = frame->facts; fact < frame->facts + frame->count; fact++) {
        if (fact->value.origin == ORIGIN_CALLER)
            improve_step(frame, arch, fact->place, &steps[fact->value.offset]);
    }
    if (steps[arch->return_address].kind == STEP_LOST || !add_cfa(frame, arch, draft)) {
        rule_draft_only(draft, RULE_NONE);
        return;
    }
    for (uint64_t left = wanted; left; left &= left - 1) {
        const struct rule_step *step = &steps[__builtin_ctzll(left)];
        if (step->kind != STEP_VALUE || step->base != step->target)
            draft->steps[draft->rule.step_count++] = *step;
    }
}

bool frame_leads_to_caller(const struct frame *frame, const struct arch *arch)
{
    struct rule_draft draft;
    return frame_kept_registers(frame) >> arch->return_address & 1 && add_cfa(frame, arch, &draft);
}
