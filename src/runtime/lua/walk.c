#include "runtime/lua/walk.h"

#include "runtime/lua/calls.h"
#include "runtime/lua/layout.h"

#define WORD sizeof(uint64_t)
// The loop's caller needs the thread afterwards, so the loop's frame or its own holds that.
#define THREAD_REACH 384
// The function that the loop has called may have saved it just below its return address.
#define SAVED_REGISTERS_SIZE (7 * WORD)
// Once a thread is found, an inner one is sought this much further.
#define INNER_THREAD_REACH (2 * KIB)
#define NO_HANDLER (UINT64_MAX - 1)
#define LINK_REGISTER 30
#define ADDRESS_MASK ((1ULL << 48) - 1)
// A pointer whose low half was overwritten with 0 is common on a stack.
#define LOW_HALF 0xffffffffULL

struct search {
    struct recipe_sieve calls;           // passes return addresses into the loop
    struct recipe_sieve pointers;        // passes what may be a thread, but for the best so far
    struct recipe_value floor, top;      // on the C stack
    struct recipe_value thread, handler; // the best so far
};

static void jump_if_in_loop(struct recipe *recipe, const struct search *search,
                            struct recipe_value address, struct recipe_label label)
{
    address = recipe_and(recipe, address, search->calls.mask);
    recipe_if(recipe, recipe_subtract(recipe, address, search->calls.low), RECIPE_BELOW,
              search->calls.size, label);
}

// A thread that runs here has its innermost error handler on this stack, and the lowest handler is
// the innermost thread's. Only one that a host has called without protection has none.
static void try_thread(struct recipe *recipe, const struct search *search,
                       struct recipe_value thread, struct recipe_value at, struct recipe_label next)
{
    struct recipe_label has_handler = recipe_label(recipe);
    recipe_if(recipe, thread, RECIPE_HAS_ANY_BIT, WORD - 1, next);
    recipe_if(recipe, thread, RECIPE_HAS_NO_BIT, LOW_HALF, next);
    struct recipe_label former = recipe_on_fault(recipe, next);
    recipe_if(recipe, recipe_load(recipe, 1, thread, PUC_OBJECT_TYPE), RECIPE_NOT_EQUAL,
              PUC_TYPE_THREAD, next);
    recipe_if(recipe, recipe_load(recipe, 1, thread, PUC_THREAD_STATUS), RECIPE_NOT_EQUAL, 0, next);
    struct recipe_value base = recipe_add(recipe, thread, PUC_THREAD_BASE_CALL);
    recipe_if(recipe, recipe_load(recipe, 2, base, PUC_CALL_STATUS), RECIPE_HAS_NO_BIT,
              PUC_STATUS_C, next);
    recipe_if(recipe, recipe_load_word(recipe, base, PUC_CALL_PREVIOUS), RECIPE_NOT_EQUAL, 0, next);
    struct recipe_value call = recipe_load_word(recipe, thread, PUC_THREAD_CALL);
    recipe_if(recipe, call, RECIPE_EQUAL, base, next);
    struct recipe_value handler = recipe_load_word(recipe, thread, PUC_THREAD_HANDLER);
    recipe_if(recipe, handler, RECIPE_AT_LEAST, search->top, next);
    recipe_if(recipe, handler, RECIPE_ABOVE, search->floor, has_handler);
    recipe_if(recipe, handler, RECIPE_NOT_EQUAL, 0, next);
    recipe_set(recipe, handler, NO_HANDLER);
    recipe_place(recipe, has_handler);
    recipe_if(recipe, handler, RECIPE_AT_LEAST, search->handler, next);
    recipe_set(recipe, search->thread, thread);
    recipe_set(recipe, search->handler, handler);
    lua_limit(recipe, search->calls.end, handler);
    lua_limit(recipe, search->calls.end, recipe_add(recipe, at, INNER_THREAD_REACH));
    lua_limit(recipe, search->pointers.end, search->calls.end);
    // Only C code can have resumed another thread. Without any, this goes on, and the search ends.
    recipe_if(recipe, handler, RECIPE_EQUAL, NO_HANDLER, next);
    recipe_if(recipe, recipe_load(recipe, 2, call, PUC_CALL_STATUS), RECIPE_HAS_ANY_BIT,
              PUC_STATUS_C | PUC_STATUS_HOOKED, next);
    recipe_on_fault(recipe, former);
}

// Following every word of the stack would be dear, so only those near a call by the loop are.
static void find_thread(struct recipe *recipe, const struct search *search)
{
    struct recipe_label near = recipe_label(recipe), in_reach = recipe_label(recipe);
    struct recipe_label calls = recipe_label(recipe), passed = recipe_label(recipe);
    struct recipe_label ended = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label again = recipe_here(recipe);
    recipe_on_fault(recipe, ended);
    recipe_set(recipe, search->thread, 0);
    recipe_set(recipe, search->handler, UINT64_MAX);
    recipe_set(recipe, search->pointers.end, 0);
    lua_limit(recipe, search->calls.end, search->top);
    struct recipe_value call =
        recipe_subtract(recipe, recipe_and(recipe, search->floor, -WORD), WORD);
    struct recipe_value at = recipe_variable(recipe, call);
    recipe_if(recipe, search->floor, RECIPE_NOT_EQUAL, recipe_sp(), calls);
    jump_if_in_loop(recipe, search, recipe_pc(), near);
#if defined(__aarch64__)
    jump_if_in_loop(recipe, search, recipe_register(LINK_REGISTER), near);
#endif
    recipe_place(recipe, calls);
    recipe_if(recipe, recipe_seek(recipe, call, &search->calls), RECIPE_EQUAL, 0, ended);

    recipe_place(recipe, near);
    recipe_set(recipe, search->pointers.end, recipe_add(recipe, call, THREAD_REACH));
    lua_limit(recipe, search->pointers.end, search->calls.end);
    struct recipe_value before = recipe_subtract(recipe, call, SAVED_REGISTERS_SIZE + WORD);
    recipe_if(recipe, at, RECIPE_AT_LEAST, before, in_reach);
    recipe_set(recipe, at, before);
    recipe_place(recipe, in_reach);
    struct recipe_value word = recipe_seek(recipe, at, &search->pointers);
    recipe_if(recipe, word, RECIPE_EQUAL, 0, passed);
    try_thread(recipe, search, word, at, in_reach);
    recipe_goto(recipe, done);
    recipe_place(recipe, passed);
    recipe_set(recipe, at, recipe_subtract(recipe, at, WORD));
    recipe_goto(recipe, calls);

    // A host's own allocator may have put its threads lower than is likely.
    recipe_place(recipe, ended);
    recipe_if(recipe, search->thread, RECIPE_NOT_EQUAL, 0, done);
    recipe_if(recipe, search->pointers.end, RECIPE_EQUAL, 0, done);
    recipe_if(recipe, search->pointers.low, RECIPE_EQUAL, LUA_LOWEST_POINTER, done);
    recipe_set(recipe, search->pointers.low, LUA_LOWEST_POINTER);
    recipe_set(recipe, search->pointers.size, ADDRESS_MASK - LUA_LOWEST_POINTER);
    recipe_goto(recipe, again);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, NO_LABEL);
}

struct function {
    struct recipe_value proto, code, code_size;
};

static void write_function(struct recipe *recipe, const struct function *function)
{
    struct recipe_value proto = function->proto;
    recipe_begin_section(recipe, proto);
    struct recipe_value deltas = recipe_load_word(recipe, proto, PUC_PROTO_DELTAS);
    struct recipe_value constants = recipe_load_word(recipe, proto, PUC_PROTO_CONSTANTS);
    recipe_emit(recipe, recipe_hash(recipe, recipe_hash(recipe, proto, deltas), constants));
    recipe_emit(recipe, function->code);
    recipe_emit(recipe, function->code_size);
    recipe_emit(recipe, recipe_load(recipe, 4, proto, PUC_PROTO_FIRST_LINE));
    recipe_emit(recipe, recipe_load(recipe, 4, proto, PUC_PROTO_LAST_LINE));
    lua_emit_source(recipe, recipe_load_word(recipe, proto, PUC_PROTO_SOURCE));
    struct recipe_value size = recipe_load(recipe, 4, proto, PUC_PROTO_DELTA_COUNT);
    recipe_emit_bytes(recipe, deltas, size, MAX_LUA_LINE_TABLE);
    size = recipe_multiply(recipe, recipe_load(recipe, 4, proto, PUC_PROTO_ANCHOR_COUNT),
                           PUC_ANCHOR_SIZE);
    recipe_emit_bytes(recipe, recipe_load_word(recipe, proto, PUC_PROTO_ANCHORS), size,
                      MAX_LUA_LINE_TABLE / 4);
    recipe_end_section(recipe);
}

static void copy_thread(struct recipe *recipe, struct function *function,
                        struct recipe_value thread, struct recipe_value flags)
{
    struct recipe_label next = recipe_label(recipe), no_lua = recipe_label(recipe);
    struct recipe_label unsettled = recipe_label(recipe), emit = recipe_label(recipe);
    struct recipe_label told = recipe_label(recipe), called = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value base = recipe_add(recipe, thread, PUC_THREAD_BASE_CALL);
    struct recipe_value call = recipe_load_word(recipe, thread, PUC_THREAD_CALL);

    struct recipe_label each = recipe_here(recipe);
    struct recipe_value status = recipe_load(recipe, 2, call, PUC_CALL_STATUS);
    recipe_if(recipe, status, RECIPE_HAS_ANY_BIT, PUC_STATUS_C, no_lua);
    recipe_on_fault(recipe, unsettled);
    struct recipe_value slot = recipe_load_word(recipe, call, PUC_CALL_FUNCTION);
    recipe_if(recipe, recipe_load(recipe, 1, slot, PUC_VALUE_TAG), RECIPE_NOT_EQUAL,
              PUC_TAG_LUA_FUNCTION, unsettled);
    function->proto =
        recipe_load_word(recipe, recipe_load_word(recipe, slot, 0), PUC_CLOSURE_PROTO);
    function->code = recipe_load_word(recipe, function->proto, PUC_PROTO_CODE);
    function->code_size =
        recipe_multiply(recipe, recipe_load(recipe, 4, function->proto, PUC_PROTO_CODE_COUNT),
                        LUA_INSTRUCTION_SIZE);
    struct recipe_value pc = recipe_load_word(recipe, call, PUC_CALL_PC);
    struct recipe_value position = recipe_subtract(recipe, pc, function->code);
    recipe_if(recipe, position, RECIPE_ABOVE, function->code_size, unsettled);
    recipe_on_fault(recipe, NO_LABEL);
    // Its instruction has not asked for a hook or a finalizer.
    recipe_if(recipe, status, RECIPE_HAS_NO_BIT, PUC_STATUS_HOOKED | PUC_STATUS_FINALIZING, emit);
    recipe_set(recipe, flags, LUA_STARTS_GROUP);
    recipe_place(recipe, emit);
    recipe_emit(recipe,
                recipe_add(recipe, recipe_shift_left(recipe, position, LUA_POSITION_SHIFT), flags));
    recipe_emit(recipe, call);
    write_function(recipe, function);
    recipe_if(recipe, flags, RECIPE_HAS_NO_BIT, LUA_TELLS_CALLEE, told);
    recipe_begin_section(recipe, pc);
    puc_write_call(recipe,
                   &(struct puc_call){.proto = function->proto, .code = function->code, .pc = pc});
    recipe_end_section(recipe);
    recipe_place(recipe, told);
    recipe_set(recipe, flags, 0);
    recipe_if(recipe, status, RECIPE_HAS_ANY_BIT, PUC_STATUS_TAIL, called);
    recipe_set(recipe, flags, LUA_TELLS_CALLEE);
    recipe_place(recipe, called);
    recipe_if(recipe, status, RECIPE_HAS_NO_BIT, PUC_STATUS_FRESH, next);
    recipe_set(recipe, flags, recipe_add(recipe, flags, LUA_STARTS_GROUP));
    recipe_place(recipe, next);
    recipe_set(recipe, call, recipe_load_word(recipe, call, PUC_CALL_PREVIOUS));
    recipe_if(recipe, call, RECIPE_NOT_EQUAL, base, each);
    recipe_goto(recipe, done);

    // The innermost call may be just starting, or have a result in place of its function.
    recipe_place(recipe, unsettled);
    recipe_if(recipe, flags, RECIPE_HAS_ANY_BIT, LUA_IS_RUNNING, no_lua);
    recipe_stop(recipe, RECIPE_GAVE_UP);
    recipe_place(recipe, no_lua);
    recipe_set(recipe, flags, LUA_STARTS_GROUP);
    recipe_goto(recipe, next);
    recipe_place(recipe, done);
}

void puc_copy_frames(struct recipe *recipe, struct recipe_value loop, struct recipe_value size,
                     struct recipe_value lowest)
{
    struct recipe_label done = recipe_label(recipe);
    struct search search = {.top = lua_stack_top(recipe)};
    search.floor = recipe_variable(recipe, recipe_sp());
    struct recipe_value end = recipe_add(recipe, recipe_sp(), LUA_STACK_REACH);
    search.calls = recipe_sieve(
        recipe, (struct recipe_sieve){
                    .end = end, .mask = recipe_number(ADDRESS_MASK), .low = loop, .size = size});
    search.pointers = recipe_sieve(
        recipe, (struct recipe_sieve){.mask = recipe_number(UINT64_MAX),
                                      .low = lowest,
                                      .size = recipe_subtract(recipe, ADDRESS_MASK, lowest)});
    search.thread = search.pointers.except;
    search.handler = recipe_variable(recipe, 0);
    struct function function;
    struct recipe_value flags = recipe_variable(recipe, LUA_STARTS_GROUP | LUA_IS_RUNNING);

    struct recipe_label each = recipe_here(recipe);
    find_thread(recipe, &search);
    recipe_if(recipe, search.thread, RECIPE_EQUAL, 0, done);
    copy_thread(recipe, &function, search.thread, flags);
    recipe_set(recipe, flags, LUA_STARTS_GROUP);
    recipe_if(recipe, search.handler, RECIPE_EQUAL, NO_HANDLER, done);
    struct recipe_value globals = recipe_load_word(recipe, search.thread, PUC_THREAD_GLOBALS);
    recipe_if(recipe, recipe_subtract(recipe, globals, search.thread), RECIPE_EQUAL,
              PUC_THREAD_SIZE, done);
    // What resumed a coroutine lies above its outermost handler.
    struct recipe_label outer = recipe_here(recipe);
    recipe_set(recipe, search.floor, search.handler);
    recipe_set(recipe, search.handler, recipe_load_word(recipe, search.floor, 0));
    recipe_if(recipe, search.handler, RECIPE_ABOVE, search.floor, outer);
    recipe_set(recipe, search.calls.end, recipe_add(recipe, search.floor, LUA_RESUMER_REACH));
    recipe_goto(recipe, each);
    recipe_place(recipe, done);
}

static uint32_t line_of(const struct lua_frame *frame, struct reader tables)
{
    struct reader deltas = recipe_read_bytes(&tables), anchors = recipe_read_bytes(&tables);
    uint32_t count = frame->position / LUA_INSTRUCTION_SIZE, line = frame->function.first_line;
    if (!reader_left(&deltas) || count > reader_left(&deltas))
        return 0;
    uint32_t next = 0;
    while (reader_left(&anchors) >= PUC_ANCHOR_SIZE) {
        uint32_t index = reader_u32(&anchors), its_line = reader_u32(&anchors);
        if (index >= count)
            break;
        next = index + 1;
        line = its_line;
    }
    for (; next < count; next++) {
        // This stands for an anchor, which was cut off.
        if ((int8_t)deltas.data[next] == INT8_MIN)
            return 0;
        line += (int8_t)deltas.data[next];
    }
    return line;
}

const struct lua_dialect puc_dialect = {.line_of = line_of, .name_callee = puc_name_callee};
