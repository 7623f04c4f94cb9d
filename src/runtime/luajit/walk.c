#include "runtime/luajit/walk.h"

#include "runtime/luajit/calls.h"
#include "runtime/luajit/innermost.h"
#include "runtime/luajit/objects.h"

#define WORD sizeof(uint64_t)
#define STACK_ALIGNMENT 16
// Of a pointer to a C frame.
#define FLAG_BITS 3
#define LINK_KIND_BITS 7
// A trace that inlines a function has only an address in its code. Few are longer than this.
#define MAX_INLINED_SIZE (8 * KIB)

struct search {
    struct recipe_value at, end, top; // on the C stack
};

// The first frame of the VM whose thread is running there or further in. Older frames may lie
// about.
static void find_thread(struct recipe *recipe, const struct luajit_walk *walk,
                        const struct search *search, struct recipe_label none)
{
    struct recipe_label next = recipe_label(recipe), first = recipe_label(recipe);
    struct recipe_label linked = recipe_label(recipe);
    struct recipe_value at = search->at, floor = recipe_variable(recipe, at);
    lua_limit(recipe, search->end, search->top);
    recipe_goto(recipe, first);
    recipe_place(recipe, next);
    recipe_set(recipe, at, recipe_add(recipe, at, STACK_ALIGNMENT));
    recipe_if(recipe, at, RECIPE_AT_LEAST, search->end, none);
    recipe_place(recipe, first);
    recipe_on_fault(recipe, none);
    struct recipe_value thread = recipe_load_word(recipe, at, JIT_C_FRAME_THREAD);
    recipe_if(recipe, thread, RECIPE_HAS_ANY_BIT, LUA_NO_POINTER_BITS, next);
    recipe_if(recipe, thread, RECIPE_BELOW, LUA_LOWEST_POINTER, next);
    struct recipe_value previous = recipe_load_word(recipe, at, JIT_C_FRAME_PREVIOUS);
    recipe_if(recipe, previous, RECIPE_EQUAL, 0, linked);
    recipe_if(recipe, previous, RECIPE_AT_MOST, at, next);
    recipe_if(recipe, previous, RECIPE_AT_LEAST, search->top, next);
    recipe_place(recipe, linked);
    struct recipe_value results =
        recipe_add(recipe, recipe_load(recipe, 4, at, JIT_C_FRAME_RESULTS), MAX_LUA_STACK_SIZE);
    recipe_if(recipe, lua_bits(recipe, results, 0, 32), RECIPE_ABOVE, 2 * MAX_LUA_STACK_SIZE, next);
    recipe_on_fault(recipe, next);
    recipe_if(recipe, recipe_load(recipe, 1, thread, JIT_OBJECT_TYPE), RECIPE_NOT_EQUAL,
              JIT_TYPE_THREAD, next);
    struct recipe_value c_frame = recipe_and(
        recipe, recipe_load_word(recipe, thread, JIT_THREAD_C_FRAME), ~(uint64_t)FLAG_BITS);
    recipe_if(recipe, c_frame, RECIPE_BELOW, floor, next);
    recipe_if(recipe, c_frame, RECIPE_ABOVE, at, next);
    recipe_on_fault(recipe, NO_LABEL);
    recipe_set(recipe, walk->thread, thread);
    recipe_set(recipe, walk->c_frame, c_frame);
    recipe_set(recipe, walk->stack, recipe_load_word(recipe, thread, JIT_THREAD_STACK));
    recipe_set(recipe, walk->base, recipe_load_word(recipe, thread, JIT_THREAD_BASE));
    recipe_set(recipe, walk->pc, recipe_load_word(recipe, c_frame, JIT_C_FRAME_PC));
    recipe_set(recipe, walk->inlined_above, UINT64_MAX);
}

static void require_thread(struct recipe *recipe, struct recipe_value holder, size_t field,
                           struct recipe_value universe, struct recipe_label fail)
{
    struct recipe_value thread = recipe_load_word(recipe, holder, field);
    recipe_if(recipe, recipe_load_word(recipe, thread, JIT_THREAD_UNIVERSE), RECIPE_NOT_EQUAL,
              universe, fail);
}

// Returns the universe, as it is before `walk->universe` is moved.
static struct recipe_value find_universe(struct recipe *recipe, const struct luajit_walk *walk,
                                         struct recipe_label unknown)
{
    struct recipe_label older = recipe_label(recipe);
    struct recipe_value universe = recipe_load_word(recipe, walk->thread, JIT_THREAD_UNIVERSE);
    recipe_on_fault(recipe, unknown);
    require_thread(recipe, universe, JIT_UNIVERSE_MAIN_THREAD, universe, unknown);
    recipe_on_fault(recipe, NO_LABEL);
    recipe_set(recipe, walk->universe, universe);
    recipe_if(recipe, recipe_load_word(recipe, universe, JIT_UNIVERSE_EVENT_THREAD), RECIPE_EQUAL,
              0, older);
    recipe_set(recipe, walk->universe, recipe_add(recipe, universe, WORD));
    recipe_place(recipe, older);
    return universe;
}

// A function's code begins with a header, and its prototype lies just before that.
static struct recipe_value find_code_around(struct recipe *recipe, struct recipe_value pc,
                                            struct recipe_label none)
{
    struct recipe_label other = recipe_label(recipe), back = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    recipe_if(recipe, pc, RECIPE_EQUAL, 0, none);
    struct recipe_value at = recipe_variable(recipe, pc);
    struct recipe_value lowest = recipe_subtract(recipe, pc, MAX_INLINED_SIZE);
    struct recipe_label each = recipe_here(recipe);
    struct recipe_value opcode = recipe_load(recipe, 1, at, 0);
    recipe_if(recipe, opcode, RECIPE_BELOW, JIT_FIRST_HEADER, back);
    struct recipe_value proto = recipe_subtract(recipe, at, JIT_PROTO_SIZE);
    recipe_if(recipe, recipe_load(recipe, 1, proto, JIT_OBJECT_TYPE), RECIPE_NOT_EQUAL,
              JIT_TYPE_PROTO, other);
    struct recipe_value constants =
        recipe_subtract(recipe, recipe_load_word(recipe, proto, JIT_PROTO_CONSTANTS), proto);
    recipe_if(recipe, constants, RECIPE_AT_MOST,
              recipe_load(recipe, 4, proto, JIT_PROTO_TOTAL_SIZE), done);
    recipe_place(recipe, other);
    recipe_if(recipe, opcode, RECIPE_AT_LEAST, JIT_SURE_HEADER, none);
    recipe_place(recipe, back);
    recipe_set(recipe, at, recipe_subtract(recipe, at, LUA_INSTRUCTION_SIZE));
    recipe_if(recipe, at, RECIPE_ABOVE, lowest, each);
    recipe_goto(recipe, none);
    recipe_place(recipe, done);
    return at;
}

struct function {
    struct recipe_value closure, proto, code, code_size;
};

static void find_function(struct recipe *recipe, const struct luajit_walk *walk,
                          struct function *function, struct recipe_label no_lua,
                          struct recipe_label broken)
{
    struct recipe_label has_closure = recipe_label(recipe), done = recipe_label(recipe);
    function->closure =
        lua_bits(recipe, luajit_load_slot(recipe, walk, -2 * (int)WORD), 0, JIT_POINTER_BITS);
    recipe_if(recipe, function->closure, RECIPE_NOT_EQUAL, 0, has_closure);
    recipe_if(recipe, walk->base, RECIPE_AT_MOST, walk->inlined_above, broken);
    function->code = find_code_around(recipe, walk->pc, no_lua);
    recipe_goto(recipe, done);
    recipe_place(recipe, has_closure);
    // Errors and callbacks have frames without a function.
    struct recipe_value type = recipe_load(recipe, 1, function->closure, JIT_OBJECT_TYPE);
    recipe_if(recipe, type, RECIPE_EQUAL, JIT_TYPE_THREAD, no_lua);
    recipe_if(recipe, type, RECIPE_NOT_EQUAL, JIT_TYPE_FUNCTION, broken);
    recipe_if(recipe, recipe_load(recipe, 1, function->closure, JIT_CLOSURE_KIND), RECIPE_NOT_EQUAL,
              0, no_lua);
    recipe_set(recipe, function->code,
               recipe_load_word(recipe, function->closure, JIT_CLOSURE_CODE));
    recipe_place(recipe, done);
    function->proto = recipe_subtract(recipe, function->code, JIT_PROTO_SIZE);
    function->code_size =
        recipe_multiply(recipe, recipe_load(recipe, 4, function->proto, JIT_PROTO_CODE_COUNT),
                        LUA_INSTRUCTION_SIZE);
}

static void write_function(struct recipe *recipe, const struct function *function)
{
    struct recipe_value proto = function->proto;
    recipe_begin_section(recipe, proto);
    struct recipe_value source = recipe_load_word(recipe, proto, JIT_PROTO_SOURCE);
    recipe_emit(recipe, recipe_hash(recipe, source, recipe_load(recipe, 4, source, JIT_STRING_ID)));
    recipe_emit(recipe, function->code);
    recipe_emit(recipe, function->code_size);
    struct recipe_value first = recipe_load(recipe, 4, proto, JIT_PROTO_FIRST_LINE);
    recipe_emit(recipe, first);
    recipe_emit(recipe,
                recipe_add(recipe, first, recipe_load(recipe, 4, proto, JIT_PROTO_LINE_COUNT)));
    lua_emit_source(recipe, source);
    struct recipe_value lines = recipe_load_word(recipe, proto, JIT_PROTO_LINES);
    struct recipe_value end = recipe_load_word(recipe, proto, JIT_PROTO_UPVALUE_NAMES);
    recipe_emit_bytes(recipe, lines, recipe_subtract(recipe, end, lines), MAX_LUA_LINE_TABLE);
    recipe_end_section(recipe);
}

// What carries over from a frame to its caller.
struct progress {
    struct function function;
    struct recipe_value flags;
    struct recipe_value locals;
    struct recipe_value callee;
    struct recipe_value c_frames; // how many were passed
};

static void copy_frame(struct recipe *recipe, const struct luajit_walk *walk,
                       struct progress *progress, struct recipe_label broken)
{
    struct recipe_label has_position = recipe_label(recipe), told = recipe_label(recipe);
    struct recipe_label no_lua = recipe_label(recipe), done = recipe_label(recipe);
    struct function *function = &progress->function;
    struct recipe_value flags = progress->flags;
    find_function(recipe, walk, function, no_lua, broken);
    struct recipe_value position = recipe_subtract(recipe, walk->pc, function->code);
    recipe_if(recipe, position, RECIPE_AT_MOST, function->code_size, has_position);
    // A link must lead into its frame's function. Any other program counter may be an old one.
    recipe_if(recipe, walk->pc, RECIPE_EQUAL, walk->link, broken);
    recipe_set(recipe, position, 0);
    recipe_place(recipe, has_position);
    recipe_emit(recipe,
                recipe_add(recipe, recipe_shift_left(recipe, position, LUA_POSITION_SHIFT), flags));
    recipe_emit(recipe, walk->c_frame);
    write_function(recipe, function);
    recipe_if(recipe, flags, RECIPE_HAS_NO_BIT, LUA_TELLS_CALLEE, told);
    // A frame in memory may tell more of its variables than one that a trace has inlined.
    struct recipe_value key = recipe_hash(recipe, walk->pc, progress->callee);
    recipe_begin_section(recipe, recipe_hash(recipe, key, walk->trace));
    luajit_write_call(recipe, &(struct luajit_call){.proto = function->proto,
                                                    .base = progress->locals,
                                                    .closure = function->closure,
                                                    .pc = walk->pc,
                                                    .callee = progress->callee,
                                                    .thread = walk->thread,
                                                    .universe = walk->universe});
    recipe_end_section(recipe);
    recipe_place(recipe, told);
    recipe_set(recipe, flags, LUA_TELLS_CALLEE);
    recipe_set(recipe, progress->callee, function->code);
    recipe_goto(recipe, done);
    recipe_place(recipe, no_lua);
    recipe_set(recipe, flags, recipe_and(recipe, flags, LUA_STARTS_GROUP));
    recipe_place(recipe, done);
    // Frames in memory have all their variables.
    struct recipe_label inlined = recipe_label(recipe);
    recipe_if(recipe, walk->base, RECIPE_ABOVE, walk->trace_base, inlined);
    recipe_set(recipe, walk->trace, 0);
    recipe_place(recipe, inlined);
}

struct steps {
    struct recipe_label group, frame, link, leave, done;
};

// Goes on to the next frame of the VM on the C stack.
static void leave_c_frame(struct recipe *recipe, const struct luajit_walk *walk,
                          const struct progress *progress, const struct search *search,
                          const struct steps *steps)
{
    recipe_set(recipe, progress->c_frames, recipe_add(recipe, progress->c_frames, 1));
    recipe_set(recipe, search->at, recipe_add(recipe, walk->c_frame, JIT_C_FRAME_SIZE));
    struct recipe_value previous = recipe_load_word(recipe, walk->c_frame, JIT_C_FRAME_PREVIOUS);
    recipe_set(recipe, walk->c_frame, recipe_and(recipe, previous, ~(uint64_t)FLAG_BITS));
    recipe_if(recipe, walk->c_frame, RECIPE_BELOW, search->at, steps->done);
    recipe_set(recipe, walk->pc, recipe_load_word(recipe, walk->c_frame, JIT_C_FRAME_PC));
    recipe_goto(recipe, steps->group);
}

static void copy_thread(struct recipe *recipe, const struct luajit_walk *walk,
                        struct progress *progress, const struct search *search,
                        const struct steps *steps)
{
    struct recipe_label distance = recipe_label(recipe), continuation = recipe_label(recipe);
    struct recipe_label from_c = recipe_label(recipe), leave = steps->leave;
    struct recipe_label broken = recipe_label(recipe), vararg = recipe_label(recipe);
    // The VM also runs C code under protection, with no Lua frame. It then notes the stack's top.
    recipe_place(recipe, steps->group);
    struct recipe_value results =
        recipe_signed(recipe, recipe_load(recipe, 4, walk->c_frame, JIT_C_FRAME_RESULTS), 4);
    recipe_if(recipe, results, RECIPE_SIGNED_AT_LEAST, 0, steps->frame);
    recipe_if(recipe, walk->base, RECIPE_AT_MOST, recipe_subtract(recipe, walk->stack, results),
              leave);

    recipe_place(recipe, steps->frame);
    recipe_set(recipe, progress->locals, walk->base);
    struct recipe_label same_function = recipe_here(recipe);
    recipe_if(recipe, walk->base, RECIPE_AT_MOST, recipe_add(recipe, walk->stack, 2 * WORD), leave);
    struct recipe_value link = luajit_load_slot(recipe, walk, -(int)WORD);
    // A function with variable arguments has two frames, and its locals are in the inner one.
    recipe_if(recipe, recipe_and(recipe, link, LINK_KIND_BITS), RECIPE_EQUAL, JIT_LINK_VARARG,
              vararg);
    copy_frame(recipe, walk, progress, broken);
    recipe_set(recipe, walk->link, link);
    recipe_place(recipe, steps->link);
    recipe_if(recipe, walk->link, RECIPE_HAS_ANY_BIT, LUA_INSTRUCTION_SIZE - 1, distance);
    recipe_set(recipe, walk->pc, walk->link);
    recipe_set(recipe, walk->base, luajit_caller_base(recipe, walk->base, walk->link));
    recipe_goto(recipe, steps->frame);
    recipe_place(recipe, vararg);
    recipe_set(recipe, walk->base,
               recipe_subtract(recipe, walk->base, recipe_subtract(recipe, link, JIT_LINK_VARARG)));
    recipe_goto(recipe, same_function);

    recipe_place(recipe, distance);
    struct recipe_value kind = recipe_and(recipe, walk->link, LINK_KIND_BITS);
    struct recipe_value caller =
        recipe_subtract(recipe, walk->base, recipe_subtract(recipe, walk->link, kind));
    recipe_if(recipe, caller, RECIPE_AT_LEAST, walk->base, broken);
    recipe_if(recipe, caller, RECIPE_BELOW, walk->stack, broken);
    recipe_set(recipe, progress->flags, recipe_and(recipe, progress->flags, LUA_STARTS_GROUP));
    recipe_set(recipe, walk->pc, 0);
    recipe_if(recipe, kind, RECIPE_EQUAL, JIT_LINK_CONTINUATION, continuation);
    recipe_set(recipe, walk->base, caller);
    recipe_if(recipe, kind, RECIPE_EQUAL, JIT_LINK_C, from_c);
    recipe_if(recipe, kind, RECIPE_EQUAL, JIT_LINK_PROTECTED_C, from_c);
    recipe_goto(recipe, steps->frame);
    recipe_place(recipe, continuation);
    recipe_set(recipe, walk->pc, luajit_load_slot(recipe, walk, -3 * (int)WORD));
    struct recipe_value goes_on = luajit_load_slot(recipe, walk, -4 * (int)WORD);
    recipe_set(recipe, walk->base, caller);
    recipe_if(recipe, goes_on, RECIPE_NOT_EQUAL, JIT_CONTINUE_CALLBACK, steps->frame);
    recipe_place(recipe, from_c);
    recipe_set(recipe, progress->flags, LUA_STARTS_GROUP);
    recipe_place(recipe, leave);
    leave_c_frame(recipe, walk, progress, search, steps);
    recipe_place(recipe, broken);
    recipe_stop(recipe, RECIPE_GAVE_UP);
}

static void add_variables(struct recipe *recipe, struct recipe_value *const *variables)
{
    for (; *variables; variables++)
        **variables = recipe_variable(recipe, 0);
}

static void emit_head(struct recipe *recipe, const struct luajit_walk *walk)
{
    recipe_emit(recipe, walk->guessed_base);
    recipe_emit(recipe, walk->c_frame);
    recipe_emit(recipe, walk->trace_place);
}

void luajit_copy_frames(struct recipe *recipe, struct recipe_value traces)
{
    struct luajit_walk walk;
    struct progress progress = {0};
    add_variables(recipe, (struct recipe_value *const[]){
                              &walk.thread, &walk.c_frame, &walk.stack, &walk.universe, &walk.base,
                              &walk.pc, &walk.link, &walk.guessed_base, &walk.inlined_above,
                              &walk.trace_base, &walk.trace, &walk.entries, &walk.entries_end,
                              &walk.trace_place, &progress.locals, &progress.callee,
                              &progress.c_frames, NULL});
    progress.flags = recipe_variable(recipe, LUA_STARTS_GROUP);
    struct search search = {.top = lua_stack_top(recipe)};
    search.at = recipe_and(recipe, recipe_sp(), -STACK_ALIGNMENT);
    search.end = recipe_add(recipe, search.at, LUA_STACK_REACH);
    struct steps steps = {.group = recipe_label(recipe)};
    steps.frame = recipe_label(recipe);
    steps.link = recipe_label(recipe);
    steps.done = recipe_label(recipe);
    steps.leave = recipe_label(recipe);
    struct recipe_label unknown = recipe_label(recipe);
    struct recipe_label end = recipe_label(recipe), nothing = recipe_label(recipe);
    struct luajit_starts starts = {.at_link = recipe_label(recipe), .lost = nothing};
    starts.outside = recipe_label(recipe);

    struct recipe_label each = recipe_here(recipe);
    find_thread(recipe, &walk, &search, end);
    struct recipe_value universe = find_universe(recipe, &walk, unknown);
    recipe_if(recipe, progress.c_frames, RECIPE_NOT_EQUAL, 0, steps.group);
    luajit_find_innermost(recipe, &walk, recipe_load(recipe, 4, universe, JIT_UNIVERSE_STATE),
                          traces, &starts);
    emit_head(recipe, &walk);
    recipe_set(recipe, progress.flags, LUA_STARTS_GROUP | LUA_IS_RUNNING);
    recipe_set(recipe, walk.link, 1);
    copy_thread(recipe, &walk, &progress, &search, &steps);
    recipe_place(recipe, starts.outside);
    emit_head(recipe, &walk);
    recipe_goto(recipe, steps.leave);
    recipe_place(recipe, starts.at_link);
    emit_head(recipe, &walk);
    recipe_goto(recipe, steps.link);

    // What resumed a coroutine lies above its outermost frame of the VM.
    recipe_place(recipe, steps.done);
    recipe_set(recipe, progress.flags, LUA_STARTS_GROUP);
    recipe_set(recipe, search.end, recipe_add(recipe, search.at, LUA_RESUMER_REACH));
    recipe_if(recipe, recipe_load_word(recipe, universe, JIT_UNIVERSE_MAIN_THREAD),
              RECIPE_NOT_EQUAL, walk.thread, each);
    recipe_place(recipe, end);
    recipe_if(recipe, progress.c_frames, RECIPE_EQUAL, 0, nothing);
    recipe_emit(recipe,
                recipe_add(recipe, recipe_shift_left(recipe, progress.c_frames, LUA_POSITION_SHIFT),
                           LUA_END));
    recipe_goto(recipe, nothing);
    recipe_place(recipe, unknown);
    recipe_if(recipe, progress.c_frames, RECIPE_NOT_EQUAL, 0, end);
    recipe_emit(recipe, LUAJIT_UNKNOWN);
    recipe_place(recipe, nothing);
}

// The table has each instruction's distance from the first line, but for the function's header.
static uint32_t line_of(const struct lua_frame *frame, struct reader tables)
{
    struct reader lines = recipe_read_bytes(&tables);
    uint64_t count = frame->function.last_line - frame->function.first_line;
    size_t width = count <= UINT8_MAX ? 1 : count <= UINT16_MAX ? 2 : 4;
    uint32_t next = frame->position / LUA_INSTRUCTION_SIZE;
    if (!next || !reader_left(&lines))
        return 0;
    if (next == 1)
        return frame->function.first_line;
    reader_seek(&lines, (next - 2) * width);
    uint32_t distance = reader_uint(&lines, width);
    return lines.failed ? 0 : frame->function.first_line + distance;
}

const struct lua_dialect luajit_dialect = {.line_of = line_of, .name_callee = luajit_name_callee};
