#include "runtime/hotspot/places.h"

// A method has at most 65,535 locals, and as many operands.
#define MAX_INTERPRETED_PART (65536 * WORD + KIB)
#define CHECKED_CALLERS 2

struct place place_above(const struct java_stack *stack, uint64_t slot, uint64_t fp)
{
    return (struct place){stack_word(stack, slot) & stack->cpu->arch->address_mask, slot + WORD,
                          fp};
}

struct place place_above_saved_fp(const struct java_stack *stack, uint64_t slot)
{
    return place_above(stack, slot, stack_word(stack, slot - WORD));
}

// These callers are found by their frame pointers, and restore their own stack pointers.
static bool restores_sp(const struct java_stack *stack, struct place caller)
{
    return caller.pc == stack->map->call_stub_return ||
           code_map_codelet(stack->map, caller.pc) != CODELET_NONE;
}

// The callee's locals, and an adapter's copy of the arguments, lie below the caller's own `sp`.
struct place place_above_interpreted(const struct java_stack *stack, uint64_t fp)
{
    struct place caller = place_above_saved_fp(stack, fp + WORD);
    uint64_t sp = stack_word(stack, fp + CALLER_SP_SLOT);
    // On arm64, the callee takes the room that an interpreted caller has left for operands.
    if (sp > fp || !restores_sp(stack, caller))
        caller.sp = sp;
    return caller;
}

// 0 if unknown.
static uint64_t fetch(const struct java_stack *stack, struct place here, struct value_source source,
                      const struct registers *registers)
{
    const struct arch *arch = stack->cpu->arch;
    uint64_t value = 0;
    if (source.base == arch->sp || source.base == arch->fp)
        value = source.base == arch->sp ? here.sp : here.fp;
    else if (source.base == BASE_IN_STACK)
        value = stack_word(stack, here.sp + source.base_slot);
    else if (registers)
        registers_get(registers, source.base, &value);
    if (!source.kind || !value)
        return 0;
    value += source.offset;
    return source.kind == SOURCE_MEMORY ? stack_word(stack, value) : value;
}

struct place place_by_edge(const struct java_stack *stack, struct place here,
                           const struct frame_edge *edge, const struct registers *registers)
{
    struct place caller = {.pc = fetch(stack, here, edge->pc, registers) &
                                 stack->cpu->arch->address_mask,
                           .sp = fetch(stack, here, edge->sp, registers),
                           .fp = fetch(stack, here, edge->fp, registers)};
    if (caller.sp < here.sp && restores_sp(stack, caller))
        caller.sp = here.sp + (edge->pc.kind == SOURCE_MEMORY ? WORD : 0);
    return caller;
}

// A call that does not return may be followed by an edge that has nothing to do with it.
const struct frame_edge *place_edge_of_caller(const struct blob *blob, struct place place)
{
    const struct frame_edge *edge = blob_edge_at(blob, place.pc);
    return edge && !blob_has_point_at(blob, place.pc) ? edge : NULL;
}

bool place_has_interpreted_frame(const struct java_stack *stack, struct place place)
{
    uint64_t lowest =
        stack->cpu->arch->has_link_register ? place.fp - MAX_INTERPRETED_PART : place.fp + WORD;
    return place.fp + position_slot(stack) - WORD - place.sp < MAX_INTERPRETED_PART &&
           stack_word(stack, place.fp + CALLER_SP_SLOT) - lowest <
               place.fp + MAX_INTERPRETED_PART - lowest;
}

uint64_t place_original_pc(const struct java_stack *stack, const struct blob *blob,
                           struct place place)
{
    bool is_deoptimized = blob_is_deopt_return(blob, place.pc);
    return is_deoptimized ? stack_word(stack, place.sp + blob->original_pc_slot) : place.pc;
}

static bool is_return_barrier(const struct java_stack *stack, struct place place)
{
    return place.pc && place.pc == stack->map->return_barrier;
}

bool place_is_return(const struct java_stack *stack, struct place place)
{
    if (is_return_barrier(stack, place))
        return true;
    if (place.pc == stack->map->call_stub_return)
        return place.fp - place.sp < MAX_INTERPRETED_PART;
    enum codelet_kind codelet = code_map_codelet(stack->map, place.pc);
    if (codelet != CODELET_NONE)
        return codelet == CODELET_AFTER_CALL && place_has_interpreted_frame(stack, place);
    if (jvm_return_site(stack->jvm, place.pc))
        return true;
    const struct blob *blob = jvm_blob(stack->jvm, place.pc, true);
    // The wrapper that enters a virtual thread calls Java, and has no debug points.
    if (!blob || blob->kind == BLOB_NATIVE_WRAPPER)
        return blob;
    return blob_has_point_at(blob, place_original_pc(stack, blob, place));
}

bool place_leads_on(const struct java_stack *stack, struct place place)
{
    for (size_t i = 0; i < CHECKED_CALLERS && place.pc != stack->map->call_stub_return &&
                       !is_return_barrier(stack, place);
         i++) {
        if (code_map_codelet(stack->map, place.pc) != CODELET_NONE) {
            if (!place_has_interpreted_frame(stack, place))
                return false;
            place = place_above_interpreted(stack, place.fp);
        } else {
            const struct blob *blob = jvm_blob(stack->jvm, place.pc, true);
            if (!blob || !blob->frame_size)
                return i > 0;
            const struct frame_edge *edge = place_edge_of_caller(blob, place);
            place = edge ? place_by_edge(stack, place, edge, NULL)
                         : place_above_saved_fp(stack, place.sp + blob->frame_size - WORD);
        }
        if (!place_is_return(stack, place))
            return i > 0 && jvm_blob(stack->jvm, place.pc, false); // such as a stub for upcalls
    }
    return true;
}

bool place_is_sure_return(const struct java_stack *stack, struct place place)
{
    return place_is_return(stack, place) && place_leads_on(stack, place);
}
