#include "runtime/hotspot/places.h"

// A method has at most 65,535 locals, and as many operands.
#define MAX_INTERPRETED_PART (65536 * WORD + KIB)
#define CHECKED_CALLERS 2

struct place place_above(const struct java_stack *stack, uint64_t slot, uint64_t fp)
{
    return (struct place){stack_word(stack, slot), slot + WORD, fp};
}

struct place place_above_saved_fp(const struct java_stack *stack, uint64_t slot)
{
    return place_above(stack, slot, stack_word(stack, slot - WORD));
}

// The callee's locals, and an adapter's copy of the arguments, lie below the caller's own `sp`.
struct place place_above_interpreted(const struct java_stack *stack, uint64_t fp)
{
    struct place caller = place_above_saved_fp(stack, fp + WORD);
    caller.sp = stack_word(stack, fp + CALLER_SP_SLOT);
    return caller;
}

bool place_has_interpreted_frame(const struct java_stack *stack, struct place place)
{
    return place.fp - FIXED_FRAME_SIZE - place.sp < MAX_INTERPRETED_PART &&
           stack_word(stack, place.fp + CALLER_SP_SLOT) - place.fp - WORD < MAX_INTERPRETED_PART;
}

uint64_t place_original_pc(const struct java_stack *stack, const struct blob *blob,
                           struct place place)
{
    bool is_deoptimized = blob_is_deopt_return(blob, place.pc);
    return is_deoptimized ? stack_word(stack, place.sp + blob->original_pc_slot) : place.pc;
}

bool place_is_return(const struct java_stack *stack, struct place place)
{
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
    for (size_t i = 0; i < CHECKED_CALLERS && place.pc != stack->map->call_stub_return; i++) {
        if (code_map_codelet(stack->map, place.pc) != CODELET_NONE) {
            if (!place_has_interpreted_frame(stack, place))
                return false;
            place = place_above_interpreted(stack, place.fp);
        } else {
            const struct blob *blob = jvm_blob(stack->jvm, place.pc, true);
            if (!blob || !blob->frame_size)
                return i > 0;
            const struct frame_edge *edge = blob_edge_at(blob, place.pc);
            place = edge ? place_above(stack, place.sp + edge->depth, place.fp)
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
