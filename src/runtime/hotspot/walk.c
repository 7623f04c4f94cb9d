#include "runtime/hotspot/walk.h"

#include "base/text.h"
#include "runtime/hotspot/places.h"

#define CALL_STUB "call_stub"

// One step. Its functions return whether they found the caller.
struct stride {
    struct java_walk *walk;
    struct java_stack stack;
    const struct unwind_input *input;
    const struct registers *registers;
    bool was_interrupted;
    struct place here, caller;
};

// 0 if unknown.
static uint64_t register_value(const struct stride *stride, unsigned number)
{
    uint64_t value = 0;
    registers_get(stride->registers, number, &value);
    return value;
}

static void name_stub(struct stride *stride, const char *name)
{
    text_copy(stride->walk->stub, sizeof(stride->walk->stub), name);
}

static void add_activation(struct stride *stride, uint64_t method, uint32_t bytecode)
{
    vec_push(&stride->walk->activations,
             (struct activation){.method = method, .bytecode = bytecode});
}

static bool try_return(struct stride *stride, struct place caller)
{
    stride->caller = caller;
    return caller.sp >= stride->here.sp && place_is_sure_return(&stride->stack, caller);
}

// Through these, native code calls Java by the foreign function interface.
static bool is_upcall_stub(const char *name)
{
    return text_after(name, "upcall_stub") || text_after(name, "UpcallStub");
}

// For a caller that follows from the layout of the frame, and so needs no look at those above it.
static bool take_return(struct stride *stride, struct place caller)
{
    stride->caller = caller;
    if (place_is_return(&stride->stack, caller))
        return true;
    const struct blob *blob = code_map_codelet(stride->stack.map, caller.pc) == CODELET_NONE
                                  ? jvm_blob(stride->stack.jvm, caller.pc, false)
                                  : NULL;
    return blob && blob->kind == BLOB_STUB && is_upcall_stub(blob->name);
}

static bool is_native(const struct stride *stride, uint64_t address)
{
    const struct mapping *mapping = address_space_find(stride->input->space, address);
    return mapping && !mapping_is_generated(mapping);
}

// The code says where the caller is, so this checks only that it is one at all. Stubs call each
// other, and the JVM and JNI libraries call some of them.
static bool take_edge(struct stride *stride, const struct frame_edge *edge)
{
    struct place caller = place_by_edge(&stride->stack, stride->here, edge, stride->registers);
    stride->caller = caller;
    if (caller.sp < stride->here.sp)
        return false;
    return code_map_heap(stride->stack.map, caller.pc) || is_native(stride, caller.pc);
}

static bool has_own_frame(const struct stride *stride, enum codelet_kind codelet,
                          const struct frame_edge *edge)
{
    if (!place_has_interpreted_frame(&stride->stack, stride->here))
        return false;
    if (edge)
        return edge->has_frame_pointer;
    // Outside a call, a frame that is in one belongs to a caller.
    return codelet == CODELET_CALL || codelet == CODELET_AFTER_CALL ||
           !stack_word(&stride->stack, stride->here.fp + CALL_SP_SLOT);
}

static bool leave_interpreter(struct stride *stride, enum codelet_kind codelet)
{
    const struct java_stack *stack = &stride->stack;
    const struct frame_edge *edge = jvm_interpreter_edge(stack->jvm, stride->here.pc);
    uint64_t fp = stride->here.fp;
    bool is_at_call = codelet == CODELET_CALL || codelet == CODELET_AFTER_CALL;
    if (has_own_frame(stride, codelet, edge)) {
        vec_push(&stride->walk->activations,
                 (struct activation){
                     stack_word(stack, fp + METHOD_SLOT), NO_BYTECODE,
                     stack_word(stack, fp + position_slot(stack)),
                     is_at_call ? 0 : register_value(stride, stack->cpu->position_register)});
        return take_return(stride, place_above_interpreted(stack, fp));
    }
    bool has_caller = edge && take_edge(stride, edge);
    if (has_caller && codelet == CODELET_ENTRY && stride->was_interrupted)
        add_activation(stride, register_value(stride, stack->cpu->method_register), 0);
    else
        name_stub(stride, "Interpreter");
    return has_caller;
}

void java_walk_add_scopes(struct java_walk *walk, const struct blob *blob, uint32_t index)
{
    for (size_t depth = 0; index != NO_SCOPE && depth < MAX_RUNTIME_FRAMES; depth++) {
        const struct scope *scope = &blob->scopes.items[index];
        vec_push(&walk->activations,
                 {.method = scope->method,
                  .bytecode = scope->bytecode == NO_BYTECODE ? 0 : scope->bytecode});
        index = scope->caller;
    }
}

// The JIT says nothing of most instructions, nor of a call that cannot stop for the collector.
static void add_scopes(struct stride *stride, const struct blob *blob, uint64_t pc)
{
    const struct debug_point *point = blob_point_from(blob, pc);
    bool is_recorded = point && (blob->has_points_everywhere ||
                                 (!stride->was_interrupted && blob->code + point->offset == pc));
    uint32_t scope = is_recorded ? point->scope : blob_surroundings(blob, pc).scope;
    size_t first = stride->walk->activations.count;
    if (scope == NO_SCOPE)
        add_activation(stride, blob->method, NO_BYTECODE);
    java_walk_add_scopes(stride->walk, blob, scope);
    if (!is_recorded && !stride->was_interrupted)
        stride->walk->activations.items[first].bytecode = NO_BYTECODE;
    stride->walk->may_be_inlined = !is_recorded && stride->was_interrupted &&
                                   blob->kind == BLOB_JAVA && !blob->has_points_everywhere;
}

static bool leave_compiled(struct stride *stride, const struct blob *blob)
{
    const struct java_stack *stack = &stride->stack;
    struct place here = stride->here;
    const struct frame_edge *edge =
        stride->was_interrupted ? blob_edge_at(blob, here.pc) : place_edge_of_caller(blob, here);
    // The wrapper that enters a virtual thread has two entries, whose paths meet before it calls
    // and differ only in what lies above its frame.
    bool is_guess =
        edge && !edge->pc.kind && blob->kind == BLOB_NATIVE_WRAPPER && !stride->was_interrupted;
    if (is_guess)
        edge = NULL;
    uint64_t pc = stride->was_interrupted ? here.pc : place_original_pc(stack, blob, here);
    struct place caller = edge ? place_by_edge(stack, here, edge, stride->registers)
                               : place_above_saved_fp(stack, here.sp + blob->frame_size - WORD);
    bool is_proven = blob->is_proven;
    // Calls of interpreted methods pass through a stub behind the caller's code.
    if (edge && here.pc - blob->code >= blob->stubs &&
        caller.sp == here.sp + jvm_cpu_call_size(stack->cpu))
        name_stub(stride, "static call stub");
    else if (is_proven && edge && caller.sp <= here.sp + blob->frame_size)
        add_activation(stride, blob->method, NO_BYTECODE);
    else if (is_proven)
        add_scopes(stride, blob, pc);
    return (edge || blob->frame_size) &&
           (is_proven && !is_guess ? take_return : try_return)(stride, caller);
}

// Whether the instruction before `caller` calls into this very blob.
static bool try_call_of(struct stride *stride, uint64_t start, uint64_t end, struct place caller)
{
    const struct java_stack *stack = &stride->stack;
    stride->caller = caller;
    return caller.sp > stride->here.sp && code_map_heap(stack->map, caller.pc) &&
           jvm_call_target(stack->jvm, caller.pc) - start < end - start &&
           place_leads_on(stack, caller);
}

// A routine that has called leaves its own address in the link register, so one in a compiled
// method is where it returns. It may have a frame record all the same.
static bool try_link_register(struct stride *stride)
{
    const struct java_stack *stack = &stride->stack;
    const struct arch *arch = stack->cpu->arch;
    struct place here = stride->here, above = place_above_saved_fp(stack, here.fp + WORD);
    uint64_t pc = register_value(stride, arch->return_address) & arch->address_mask;
    const struct blob *blob = code_map_heap(stack->map, pc) ? jvm_blob(stack->jvm, pc, true) : NULL;
    stride->caller =
        above.pc == pc && here.fp >= here.sp ? above : (struct place){pc, here.sp, here.fp};
    return blob && blob->kind != BLOB_STUB && place_leads_on(stack, stride->caller);
}

// What is left of the JVM's routines is reached through a table of jumps, or has no frame.
static bool leave_routine(struct stride *stride, uint64_t start, uint64_t end)
{
    struct place here = stride->here;
    if (stride->stack.cpu->arch->has_link_register)
        return stride->was_interrupted && try_link_register(stride);
    return try_call_of(stride, start, end, place_above_saved_fp(&stride->stack, here.fp + WORD)) ||
           try_call_of(stride, start, end, place_above(&stride->stack, here.sp, here.fp));
}

static bool leave_stub(struct stride *stride, const struct blob *blob)
{
    const struct frame_edge *edge = blob_edge_at(blob, stride->here.pc);
    const struct jvm_cpu *cpu = stride->stack.cpu;
    uint64_t place = stride->here.pc + cpu->call_stub_before - stride->stack.map->call_stub_return;
    name_stub(stride, place < (uint64_t)cpu->call_stub_before + cpu->call_stub_after ? CALL_STUB
                                                                                     : blob->name);
    stride->walk->is_in_continuation_stub = strstr(blob->name, "(continuation");
    if (stride->walk->is_in_continuation_stub)
        return false;
    if (edge) {
        bool is_proven = blob->is_proven;
        return take_edge(stride, edge) &&
               (is_proven || !code_map_heap(stride->stack.map, stride->caller.pc) ||
                place_leads_on(&stride->stack, stride->caller));
    }
    return strstr(blob->name, "StubRoutines") && leave_routine(stride, blob->start, blob->end);
}

// The short way of leave_compiled(), which most frames take.
static bool leave_return_site(struct stride *stride)
{
    const struct return_site *site = jvm_return_site(stride->stack.jvm, stride->here.pc);
    if (!site || !site->blob->is_proven)
        return false;
    size_t count = stride->walk->activations.count;
    java_walk_add_scopes(stride->walk, site->blob, site->scope);
    uint64_t slot = stride->here.sp + site->blob->frame_size - WORD;
    if (take_return(stride, place_above_saved_fp(&stride->stack, slot)))
        return true;
    stride->walk->activations.count = count;
    return false;
}

static bool leave(struct stride *stride)
{
    const struct code_map *map = stride->stack.map;
    uint64_t pc = stride->here.pc;
    enum codelet_kind codelet = code_map_codelet(map, pc);
    if (codelet != CODELET_NONE)
        return leave_interpreter(stride, codelet);
    if (pc == map->call_stub_return) {
        name_stub(stride, CALL_STUB);
        stride->caller = place_above_saved_fp(&stride->stack, stride->here.fp + WORD);
        return is_native(stride, stride->caller.pc);
    }
    bool follows_java = !stride->was_interrupted && stride->walk->java_caller == pc;
    if (follows_java && leave_return_site(stride))
        return true;
    const struct blob *blob = jvm_blob(stride->stack.jvm, pc, false);
    return blob && (blob->kind == BLOB_STUB ? leave_stub : leave_compiled)(stride, blob);
}

void java_walk_step(struct java_walk *walk, const struct unwind_input *input,
                    struct unwind_step *step)
{
    const struct arch *arch = input->arch;
    struct registers *registers = &step->state->registers;
    struct stride stride = {
        .walk = walk,
        .stack = java_stack_of(walk->jvm, step->state->memory),
        .input = input,
        .registers = registers,
        .was_interrupted = step->was_interrupted,
        .here = {registers->pc, registers->values[arch->sp], 0},
    };
    stride.here.fp = register_value(&stride, arch->fp);
    walk->stub[0] = '\0';
    walk->may_be_inlined = walk->is_in_continuation_stub = false;
    if (!leave(&stride)) {
        step->ending = STACK_NO_RULE;
        return;
    }
    walk->java_caller = *walk->stub ? 0 : stride.caller.pc;
    place_put(stride.caller, step->state);
}
