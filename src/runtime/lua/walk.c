#include "runtime/lua/walk.h"

#include "runtime/lua/calls.h"
#include "runtime/lua/layout.h"

#define WORD sizeof(uint64_t)
// A return address is the upper of two aligned words, on both architectures.
#define PAIR (2 * WORD)
#define PAIRS_AT_ONCE 4
// The loop's caller needs the thread afterwards, so the loop's frame or its own holds that.
#define THREAD_REACH 384
// Once a thread is found, an inner one is sought this much further.
#define INNER_THREAD_REACH (2 * KIB)
#define NO_HANDLER (UINT64_MAX - 1)
#define LINK_REGISTER 30
#define ADDRESS_BITS 48

struct search {
    struct recipe_value loop, loop_size;
    struct recipe_value floor, end, top; // on the C stack
    struct recipe_value thread, handler; // the best so far
};

static void jump_if_in_loop(struct recipe *recipe, const struct search *search,
                            struct recipe_value address, struct recipe_label label)
{
#if defined(__aarch64__)
    address = lua_bits(recipe, address, 0, ADDRESS_BITS);
#endif
    recipe_if(recipe, recipe_subtract(recipe, address, search->loop), RECIPE_BELOW,
              search->loop_size, label);
}

// A thread that runs here has its innermost error handler on this stack, and the lowest handler is
// the innermost thread's. Only one that a host has called without protection has none.
static void try_thread(struct recipe *recipe, const struct search *search, struct recipe_value at)
{
    struct recipe_label has_handler = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value thread = recipe_load_word(recipe, at, 0);
    recipe_if(recipe, thread, RECIPE_HAS_ANY_BIT, LUA_NO_POINTER_BITS, done);
    recipe_if(recipe, thread, RECIPE_BELOW, LUA_LOWEST_POINTER, done);
    struct recipe_label former = recipe_on_fault(recipe, done);
    recipe_if(recipe, recipe_load(recipe, 1, thread, PUC_OBJECT_TYPE), RECIPE_NOT_EQUAL,
              PUC_TYPE_THREAD, done);
    recipe_if(recipe, recipe_load(recipe, 1, thread, PUC_THREAD_STATUS), RECIPE_NOT_EQUAL, 0, done);
    struct recipe_value base = recipe_add(recipe, thread, PUC_THREAD_BASE_CALL);
    recipe_if(recipe, recipe_load(recipe, 2, base, PUC_CALL_STATUS), RECIPE_HAS_NO_BIT,
              PUC_STATUS_C, done);
    recipe_if(recipe, recipe_load_word(recipe, base, PUC_CALL_PREVIOUS), RECIPE_NOT_EQUAL, 0, done);
    recipe_if(recipe, recipe_load_word(recipe, thread, PUC_THREAD_CALL), RECIPE_EQUAL, base, done);
    struct recipe_value handler = recipe_load_word(recipe, thread, PUC_THREAD_HANDLER);
    recipe_if(recipe, handler, RECIPE_AT_LEAST, search->top, done);
    recipe_if(recipe, handler, RECIPE_ABOVE, search->floor, has_handler);
    recipe_if(recipe, handler, RECIPE_NOT_EQUAL, 0, done);
    recipe_set(recipe, handler, NO_HANDLER);
    recipe_place(recipe, has_handler);
    recipe_if(recipe, handler, RECIPE_AT_LEAST, search->handler, done);
    recipe_set(recipe, search->thread, thread);
    recipe_set(recipe, search->handler, handler);
    lua_limit(recipe, search->end, handler);
    lua_limit(recipe, search->end, recipe_add(recipe, at, INNER_THREAD_REACH));
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

// Following every word of the stack would be dear, so only those just above a call by the loop are.
static void find_thread(struct recipe *recipe, const struct search *search)
{
    struct recipe_label calls = recipe_label(recipe), near = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    recipe_on_fault(recipe, done);
    recipe_set(recipe, search->thread, 0);
    recipe_set(recipe, search->handler, UINT64_MAX);
    lua_limit(recipe, search->end, search->top);
    struct recipe_value at = recipe_and(recipe, search->floor, -PAIR);
    recipe_if(recipe, search->floor, RECIPE_NOT_EQUAL, recipe_sp(), calls);
    jump_if_in_loop(recipe, search, recipe_pc(), near);
#if defined(__aarch64__)
    jump_if_in_loop(recipe, search, recipe_register(LINK_REGISTER), near);
#endif
    recipe_place(recipe, calls);
    for (size_t i = 0; i < PAIRS_AT_ONCE; i++)
        jump_if_in_loop(recipe, search, recipe_load_word(recipe, at, i * PAIR + WORD), near);
    recipe_set(recipe, at, recipe_add(recipe, at, PAIRS_AT_ONCE * PAIR));
    recipe_if(recipe, at, RECIPE_BELOW, search->end, calls);
    recipe_goto(recipe, done);

    recipe_place(recipe, near);
    struct recipe_value until = recipe_add(recipe, at, THREAD_REACH);
    struct recipe_label each = recipe_here(recipe), next = recipe_label(recipe);
    struct recipe_label further = recipe_label(recipe);
    jump_if_in_loop(recipe, search, recipe_load_word(recipe, at, 0), further);
    try_thread(recipe, search, at);
    recipe_place(recipe, next);
    recipe_set(recipe, at, recipe_add(recipe, at, WORD));
    recipe_if(recipe, at, RECIPE_AT_LEAST, search->end, done);
    recipe_if(recipe, at, RECIPE_BELOW, until, each);
    recipe_set(recipe, at, recipe_and(recipe, at, -PAIR));
    recipe_goto(recipe, calls);
    recipe_place(recipe, further);
    recipe_set(recipe, until, recipe_add(recipe, at, THREAD_REACH));
    recipe_goto(recipe, next);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, NO_LABEL);
}

struct function {
    struct lua_source source;
    struct recipe_value proto, key, shape, code, code_size;
};

static void write_function(struct recipe *recipe, const void *context)
{
    const struct function *function = context;
    struct recipe_value proto = function->proto;
    recipe_emit(recipe, function->key);
    recipe_emit(recipe, function->shape);
    recipe_emit(recipe, function->code);
    recipe_emit(recipe, function->code_size);
    recipe_emit(recipe, recipe_load(recipe, 4, proto, PUC_PROTO_FIRST_LINE));
    recipe_emit(recipe, recipe_load(recipe, 4, proto, PUC_PROTO_LAST_LINE));
    lua_emit_source(recipe, &function->source);
    struct recipe_value size = recipe_load(recipe, 4, proto, PUC_PROTO_DELTA_COUNT);
    recipe_emit_bytes(recipe, recipe_load_word(recipe, proto, PUC_PROTO_DELTAS), size,
                      MAX_LUA_LINE_TABLE);
    size = recipe_multiply(recipe, recipe_load(recipe, 4, proto, PUC_PROTO_ANCHOR_COUNT),
                           PUC_ANCHOR_SIZE);
    recipe_emit_bytes(recipe, recipe_load_word(recipe, proto, PUC_PROTO_ANCHORS), size,
                      MAX_LUA_LINE_TABLE / 4);
}

static void identify(struct recipe *recipe, struct function *function)
{
    struct recipe_label has_length = recipe_label(recipe), same = recipe_label(recipe);
    struct recipe_label stripped = recipe_label(recipe);
    struct recipe_value string = recipe_load_word(recipe, function->proto, PUC_PROTO_SOURCE);
    recipe_if(recipe, string, RECIPE_EQUAL, function->source.string, same);
    recipe_if(recipe, string, RECIPE_EQUAL, 0, stripped);
    struct recipe_value length = recipe_load(recipe, 1, string, PUC_STRING_SHORT_LENGTH);
    recipe_if(recipe, recipe_load(recipe, 1, string, PUC_OBJECT_TYPE), RECIPE_EQUAL,
              PUC_TYPE_SHORT_STRING, has_length);
    recipe_set(recipe, length, recipe_load_word(recipe, string, PUC_STRING_LONG_LENGTH));
    recipe_place(recipe, has_length);
    lua_source_set(recipe, &function->source, string, length);
    recipe_goto(recipe, same);
    recipe_place(recipe, stripped);
    recipe_set(recipe, function->source.string, 0);
    recipe_set(recipe, function->source.hash, 0);
    recipe_place(recipe, same);
    function->shape = function->source.hash;
    for (size_t at = PUC_PROTO_SIZES; at <= PUC_PROTO_LAST_LINE; at += WORD) {
        size_t size = at < PUC_PROTO_LAST_LINE ? WORD : sizeof(uint32_t);
        function->shape =
            recipe_hash(recipe, function->shape, recipe_load(recipe, size, function->proto, at));
    }
    function->key =
        recipe_hash(recipe, recipe_hash(recipe, function->shape, function->proto), function->code);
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
    identify(recipe, function);
    // Its instruction has not asked for a hook or a finalizer.
    recipe_if(recipe, status, RECIPE_HAS_NO_BIT, PUC_STATUS_HOOKED | PUC_STATUS_FINALIZING, emit);
    recipe_set(recipe, flags, LUA_STARTS_GROUP);
    recipe_place(recipe, emit);
    recipe_emit(recipe,
                recipe_add(recipe, recipe_shift_left(recipe, position, LUA_POSITION_SHIFT), flags));
    recipe_emit(recipe, call);
    lua_add_section(recipe, &function->source, function->key, write_function, function);
    recipe_if(recipe, flags, RECIPE_HAS_NO_BIT, LUA_TELLS_CALLEE, told);
    lua_add_section(recipe, &function->source, recipe_hash(recipe, function->key, position),
                    puc_write_call,
                    &(struct puc_call){.proto = function->proto, .code = function->code, .pc = pc});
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

void puc_copy_frames(struct recipe *recipe, struct recipe_value loop, struct recipe_value size)
{
    struct recipe_label done = recipe_label(recipe);
    struct search search = {.loop = loop, .loop_size = size, .top = lua_stack_top(recipe)};
    search.floor = recipe_variable(recipe, recipe_sp());
    search.end = recipe_add(recipe, recipe_sp(), LUA_STACK_REACH);
    search.thread = recipe_variable(recipe, 0);
    search.handler = recipe_variable(recipe, 0);
    struct function function = {.source = lua_source_new(recipe)};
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
    recipe_set(recipe, search.end, recipe_add(recipe, search.floor, LUA_RESUMER_REACH));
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
