#include "runtime/splice.h"

// Returns the index after the group. With `edits` NULL it is passed over.
static size_t place_group(const struct splice *splice, size_t next, size_t position,
                          struct stack_edits *edits)
{
    while (next < splice->count) {
        const struct interpreted_frame *frame = &splice->frames[next++];
        if (edits && frame->location != INTERN_NONE)
            (position < splice->stack->depth ? stack_edits_replace : stack_edits_insert)(
                edits, position, frame->location);
        if (frame->ends_group)
            break;
    }
    return next;
}

bool splice_by_counting(const struct splice *splice, struct stack_edits *edits)
{
    const struct user_stack *stack = splice->stack;
    size_t loops = 0, groups = 0, next = 0, before = edits->list.count;
    for (size_t i = 0; i < stack->depth; i++)
        loops += splice->is_loop(splice->context, stack, i);
    for (size_t i = 0; i < splice->count; i++)
        groups += splice->frames[i].ends_group || i + 1 == splice->count;
    bool is_whole = splice->is_whole && stack->ending == STACK_WHOLE;
    // A cut list of frames can only be too short, and a cut stack can only have too few loops.
    size_t idle_loops = splice->is_whole && loops > groups ? loops - groups : 0;
    for (; is_whole && groups > loops; groups--)
        next = place_group(splice, next, 0, NULL);
    for (size_t i = 0; i < stack->depth && next < splice->count; i++) {
        if (!splice->is_loop(splice->context, stack, i))
            continue;
        if (idle_loops)
            idle_loops--;
        else
            next = place_group(splice, next, i, edits);
    }
    while (next < splice->count && stack->ending != STACK_WHOLE)
        next = place_group(splice, next, stack->depth, edits);
    return !loops || edits->list.count > before;
}

size_t splice_find_holder(const struct user_stack *stack, uint64_t address)
{
    for (size_t i = 0; i + 1 < stack->depth; i++) {
        if (address >= stack->frames[i].sp && address < stack->frames[i + 1].sp)
            return i;
    }
    return stack->depth;
}
