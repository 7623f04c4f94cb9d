#include "runtime/hotspot/walk.h"

#include "base/text.h"
#include "runtime/hotspot/places.h"

// DWARF's numbers. The interpreter takes a method in %rbx and its caller's stack pointer in %r13,
// and then keeps its position in the bytecodes in %r13.
enum {
    RAX = 0,
    RDX = 1,
    RBX = 3,
    RDI = 5,
    RBP = 6,
    RSP = 7,
    R13 = 13,
};

// The stub that calls Java has no blob of its own. These are its extent around its return address.
#define CALL_STUB_BEFORE 256
#define CALL_STUB_AFTER 128
// Compiled code pushes the arguments of a few stubs.
#define MAX_PUSHED_WORDS 4
// How far up a stub's return address is looked for.
#define MAX_STUB_WORDS 256
// An adapter makes room for up to 255 arguments.
#define MAX_ADAPTER_SIZE (4 * KIB)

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
    return blob && blob->kind == BLOB_STUB && blob->frame_size && is_upcall_stub(blob->name);
}

// Between two methods, the return address is on top of the stack or in a register, and so is the
// caller's stack pointer.
static bool leave_transition(struct stride *stride, unsigned pc_register, unsigned sp_register)
{
    struct place here = stride->here;
    uint64_t top = stack_word(&stride->stack, here.sp), pc = register_value(stride, pc_register);
    uint64_t sp = register_value(stride, sp_register);
    return sp - here.sp < MAX_ADAPTER_SIZE + 65536 * WORD &&
           (try_return(stride, (struct place){top, sp, here.fp}) ||
            try_return(stride, (struct place){pc, sp, here.fp}));
}

static bool leave_method_entry(struct stride *stride)
{
    struct place here = stride->here, caller = place_above_saved_fp(&stride->stack, here.sp + WORD);
    if (here.fp > here.sp && here.fp - here.sp < FIXED_FRAME_SIZE)
        return try_return(stride, place_above_interpreted(&stride->stack, here.fp));
    caller.sp = register_value(stride, R13);
    bool has_pushed_fp = here.fp == here.sp || caller.fp == here.fp;
    return (has_pushed_fp && try_return(stride, caller)) || leave_transition(stride, RAX, R13);
}

static bool leave_interpreter(struct stride *stride, enum codelet_kind codelet)
{
    const struct java_stack *stack = &stride->stack;
    uint64_t fp = stride->here.fp;
    bool is_at_call = codelet == CODELET_CALL || codelet == CODELET_AFTER_CALL;
    // Outside a call, a frame that is in one belongs to a caller.
    if (place_has_interpreted_frame(stack, stride->here) &&
        (is_at_call || !stack_word(stack, fp + CALL_SP_SLOT))) {
        vec_push(&stride->walk->activations,
                 (struct activation){stack_word(stack, fp + METHOD_SLOT), NO_BYTECODE,
                                     stack_word(stack, fp + POSITION_SLOT),
                                     is_at_call ? 0 : register_value(stride, R13)});
        return take_return(stride, place_above_interpreted(stack, fp));
    }
    if (codelet == CODELET_ENTRY && leave_method_entry(stride)) {
        add_activation(stride, register_value(stride, RBX), 0);
        return true;
    }
    name_stub(stride, "Interpreter");
    if (codelet == CODELET_OTHER_ENTRY)
        return leave_method_entry(stride) || leave_transition(stride, RDI, RSP) ||
               try_return(stride, place_above(stack, stride->here.sp, fp));
    return codelet == CODELET_EXIT && leave_transition(stride, R13, RBX);
}

static void add_scope_chain(struct stride *stride, const struct blob *blob, uint32_t index)
{
    for (size_t depth = 0; index != NO_SCOPE && depth < MAX_RUNTIME_FRAMES; depth++) {
        const struct scope *scope = &blob->scopes.items[index];
        add_activation(stride, scope->method, scope->bytecode == NO_BYTECODE ? 0 : scope->bytecode);
        index = scope->caller;
    }
}

static void add_scopes(struct stride *stride, const struct blob *blob, uint64_t pc)
{
    const struct debug_point *point = blob_point_from(blob, pc);
    if (point)
        add_scope_chain(stride, blob, point->scope);
    else
        add_activation(stride, blob->method, NO_BYTECODE);
}

// A call that cannot stop for the collector has no debug point. Only the methods that the points on
// both sides of it share are certain.
static void add_shared_scopes(struct stride *stride, const struct blob *blob, uint64_t pc)
{
    activation_list *list = &stride->walk->activations;
    const struct debug_point *next = blob_point_from(blob, pc);
    size_t first = list->count, shared = 0;
    add_scopes(stride, blob, pc);
    size_t middle = list->count;
    if (next && next > blob->points.items)
        add_scopes(stride, blob, blob->code + next[-1].offset);
    struct activation innermost = {.method = blob->method, .bytecode = NO_BYTECODE};
    for (size_t a = middle, b = list->count; a > first && b > middle; shared++) {
        innermost = list->items[--a];
        if (innermost.bytecode != list->items[--b].bytecode) {
            innermost.bytecode = NO_BYTECODE;
            break;
        }
        if (a == first || b == middle || list->items[a - 1].method != list->items[b - 1].method)
            break;
    }
    list->count = middle;
    vec_splice(list, first, middle - first - shared, &innermost, 1);
}

static bool leave_compiled(struct stride *stride, const struct blob *blob)
{
    const struct java_stack *stack = &stride->stack;
    struct place here = stride->here;
    const struct frame_edge *edge = blob_edge_at(blob, here.pc);
    uint64_t slot = here.sp + (edge ? edge->depth : blob->frame_size - WORD);
    bool is_wrapper = blob->kind == BLOB_NATIVE_WRAPPER, is_proven = blob->is_proven;
    // Calls of interpreted methods pass through a stub behind the caller's code.
    struct place top = place_above(stack, here.sp, here.fp);
    if (stride->was_interrupted && !is_wrapper && here.pc - blob->code >= blob->stubs &&
        top.pc - blob->code < blob->stubs) {
        name_stub(stride, "static call stub");
        return try_return(stride, top);
    }
    uint64_t pc = place_original_pc(stack, blob, here);
    if (is_proven && edge)
        add_activation(stride, blob->method, NO_BYTECODE);
    else if (is_proven && (stride->was_interrupted || blob_has_point_at(blob, pc)))
        add_scopes(stride, blob, pc);
    else if (is_proven)
        add_shared_scopes(stride, blob, pc);

    if (!blob->frame_size) // links a method handle
        return try_return(stride, top);
    struct place caller = edge && !edge->has_saved_fp ? place_above(stack, slot, here.fp)
                                                      : place_above_saved_fp(stack, slot);
    if (is_proven ? take_return(stride, caller) : try_return(stride, caller))
        return true;
    if (edge || !is_proven)
        return false;
    if (is_wrapper)
        return try_return(stride, place_above_saved_fp(stack, here.fp + WORD));
    for (size_t pushed = 1; pushed <= MAX_PUSHED_WORDS; pushed++) {
        if (try_return(stride, place_above_saved_fp(stack, slot + pushed * WORD)))
            return true;
    }
    return false;
}

static bool leave_call_stub(struct stride *stride)
{
    const struct java_stack *stack = &stride->stack;
    struct place here = stride->here;
    const struct place tries[] = {
        place_above_saved_fp(stack, here.fp + WORD),
        place_above(stack, here.sp, here.fp),
        place_above_saved_fp(stack, here.sp + WORD),
    };
    if (here.pc == stack->map->call_stub_return)
        stride->walk->native_caller = tries[0].pc;
    name_stub(stride, "call_stub");
    for (size_t i = 0; i < ARRAY_SIZE(tries); i++) {
        stride->caller = tries[i];
        if (tries[i].pc && tries[i].pc == stride->walk->native_caller)
            return true;
    }
    return false;
}

// Adapters, dispatch tables and inline caches lie between a call and its method, and have no frame.
static bool leave_linkage(struct stride *stride)
{
    const struct java_stack *stack = &stride->stack;
    struct place here = stride->here;
    uint64_t r13 = register_value(stride, R13);
    if (!stride->was_interrupted) // in the JVM, to patch the call
        return try_return(stride, place_above(stack, r13, here.fp));
    return (r13 - here.sp < MAX_ADAPTER_SIZE && leave_transition(stride, RAX, R13)) ||
           try_return(stride, place_above(stack, here.sp, here.fp)) ||
           try_return(stride, (struct place){register_value(stride, RAX), here.sp, here.fp});
}

// Whether the instruction before `caller` calls this very stub.
static bool try_call_of(struct stride *stride, uint64_t start, uint64_t end, struct place caller)
{
    const struct java_stack *stack = &stride->stack;
    if (strstr(stride->walk->stub, "slow_subtype_check"))
        caller.sp += 2 * WORD; // its arguments
    stride->caller = caller;
    return caller.sp > stride->here.sp && code_map_heap(stack->map, caller.pc) &&
           jvm_call_target(stack->jvm, caller.pc) - start < end - start &&
           place_leads_on(stack, caller);
}

// The JVM and JNI libraries call a few stubs through pointers. These have no frame.
static bool try_native_caller(struct stride *stride, struct place caller)
{
    const struct mapping *mapping = address_space_find(stride->input->space, caller.pc);
    stride->caller = caller;
    return mapping && !mapping_is_generated(mapping);
}

// Such a stub may hold a copy of its return address, which a search would take for the real one.
// Its stack pointer is aligned but for a word that it pushes for a moment.
static bool leave_compiled_stub(struct stride *stride, const struct blob *blob)
{
    const struct java_stack *stack = &stride->stack;
    struct place here = stride->here;
    const struct frame_edge *edge = blob_edge_at(blob, here.pc);
    uint64_t odd_word = here.sp % (2 * (uint64_t)WORD);
    if (!edge)
        stride->caller = place_above_saved_fp(stack, here.sp + odd_word + blob->frame_size - WORD);
    else if (edge->has_saved_fp)
        stride->caller = place_above_saved_fp(stack, here.sp + edge->depth);
    else if (edge->depth || odd_word)
        stride->caller = place_above(stack, here.sp + edge->depth, here.fp);
    else
        stride->caller = (struct place){register_value(stride, RDX), here.sp, here.fp};
    return place_leads_on(stack, stride->caller);
}

static bool leave_stub(struct stride *stride, const struct blob *blob)
{
    const struct java_stack *stack = &stride->stack;
    struct place here = stride->here, top = place_above(stack, here.sp, here.fp);
    struct place by_fp = place_above_saved_fp(stack, here.fp + WORD);
    struct place by_size = place_above_saved_fp(stack, here.sp + blob->frame_size - WORD);
    uint64_t start = blob->start, end = blob->end;
    bool has_size = blob->frame_size > 0;
    const char *name = stride->walk->stub;
    name_stub(stride, blob->name);

    if (text_equal(name, "vtable chunks") || text_equal(name, "InlineCacheBuffer"))
        return try_return(stride, top);
    if (strstr(name, "adapters"))
        return leave_linkage(stride);
    if (text_after(name, "flush_icache") || text_after(name, "jni_fast_Get"))
        return try_native_caller(stride, top);
    if (strstr(name, "unwind_exception")) // stands in for the method that threw
        return try_return(stride, top) ||
               try_return(stride, place_above(stack, here.sp + WORD, here.fp));
    if (is_upcall_stub(name) && has_size && !stride->was_interrupted) {
        stride->caller = by_size;
        return true;
    }
    if (blob->edges.count && stride->was_interrupted)
        return leave_compiled_stub(stride, blob);
    stride->caller = by_size;
    if (has_size && !stride->was_interrupted && place_leads_on(stack, by_size))
        return true;
    if (try_call_of(stride, start, end, by_fp))
        return true;
    for (size_t i = 0; i < MAX_STUB_WORDS; i++) {
        uint64_t slot = here.sp + i * WORD;
        if (try_call_of(stride, start, end, place_above(stack, slot, here.fp)) ||
            (i && try_call_of(stride, start, end, place_above_saved_fp(stack, slot))))
            return true;
    }
    // The rest are jumped to, or called through a register.
    if (try_return(stride, top) || (has_size && try_return(stride, by_size)))
        return true;
    stride->caller = top;
    return code_map_codelet(stack->map, top.pc) == CODELET_OTHER_ENTRY &&
           place_leads_on(stack, top);
}

// The short way of leave_compiled(), which most frames take.
static bool leave_return_site(struct stride *stride)
{
    const struct return_site *site = jvm_return_site(stride->stack.jvm, stride->here.pc);
    if (!site || !site->blob->is_proven)
        return false;
    size_t count = stride->walk->activations.count;
    add_scope_chain(stride, site->blob, site->scope);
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
    if (pc + CALL_STUB_BEFORE - map->call_stub_return < CALL_STUB_BEFORE + CALL_STUB_AFTER &&
        leave_call_stub(stride))
        return true;
    stride->walk->stub[0] = '\0';
    bool follows_java = !stride->was_interrupted && stride->walk->java_caller == pc;
    if (follows_java && leave_return_site(stride))
        return true;
    const struct blob *blob = jvm_blob(stride->stack.jvm, pc, false);
    return blob && (blob->kind == BLOB_STUB ? leave_stub : leave_compiled)(stride, blob);
}

void java_walk_step(struct java_walk *walk, const struct unwind_input *input,
                    struct unwind_step *step)
{
    struct registers *registers = &step->state->registers;
    struct stride stride = {
        .walk = walk,
        .stack = {walk->jvm, jvm_code_map(walk->jvm), step->state->memory},
        .input = input,
        .registers = registers,
        .was_interrupted = step->was_interrupted,
        .here = {registers->pc, registers->values[RSP], 0},
    };
    stride.here.fp = register_value(&stride, RBP);
    walk->stub[0] = '\0';
    if (!leave(&stride)) {
        step->ending = STACK_NO_RULE;
        return;
    }
    walk->java_caller = *walk->stub ? 0 : stride.caller.pc;
    registers->pc = stride.caller.pc;
    registers->values[RSP] = stride.caller.sp;
    registers->values[RBP] = stride.caller.fp;
    registers->known = 1ULL << RSP | 1ULL << RBP;
}
