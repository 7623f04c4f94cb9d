#include "runtime/luajit/innermost.h"

#include "runtime/luajit/arm64.h"
#include "runtime/luajit/objects.h"
#include "runtime/luajit/walk.h"

#define WORD sizeof(uint64_t)
#define FRAME_HEAD (2 * WORD)
#define IN_INTERPRETER UINT32_MAX
#define IN_C (UINT32_MAX - 1)
#define MAX_TRACE_NUMBER 65535
// An entry of a snapshot has a reference in its low half, and the slot in its top byte.
#define ENTRY_SIZE 4
#define ENTRY_SLOT 3
// The VM's helpers and the functions of libm have small frames.
#define SAVED_BASE_REACH 512
// `mov %rbp,%rdx` follows a call within this many bytes if the base was saved in %rbp.
#define RESTORE_BASE 0xea8948
#define RESTORE_REACH 8

struct recipe_value luajit_caller_base(struct recipe *recipe, struct recipe_value base,
                                       struct recipe_value link)
{
    struct recipe_value slot = recipe_load(recipe, 1, link, 1 - LUA_INSTRUCTION_SIZE);
    return recipe_subtract(recipe, recipe_subtract(recipe, base, FRAME_HEAD),
                           recipe_multiply(recipe, slot, WORD));
}

struct recipe_value luajit_load_slot(struct recipe *recipe, const struct luajit_walk *walk,
                                     int offset)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value value = recipe_load_word(recipe, walk->base, offset);
    recipe_if(recipe, walk->base, RECIPE_AT_MOST, walk->inlined_above, done);
    struct recipe_value distance = recipe_subtract(recipe, walk->base, walk->trace_base);
    struct recipe_value slot = recipe_calculate(
        recipe, recipe_add(recipe, distance, offset + FRAME_HEAD), RECIPE_DIVIDE, WORD);
    // A trace never changes the link of the frame in which it runs, nor what lies below.
    if (offset != -(int)FRAME_HEAD)
        recipe_if(recipe, distance, RECIPE_EQUAL, 0, done);
    recipe_set(recipe, value, 0);
    struct recipe_value entry = recipe_variable(recipe, walk->entries_end);
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, entry, RECIPE_AT_MOST, walk->entries, done);
    recipe_set(recipe, entry, recipe_subtract(recipe, entry, ENTRY_SIZE));
    recipe_if(recipe, recipe_load(recipe, 1, entry, ENTRY_SLOT), RECIPE_NOT_EQUAL, slot, each);
    struct recipe_value reference = recipe_load(recipe, 2, entry, 0);
    recipe_if(recipe, reference, RECIPE_AT_LEAST, JIT_FIRST_VARIABLE, done);
    struct recipe_value ir = recipe_load_word(recipe, walk->trace, JIT_TRACE_IR);
    ir = recipe_add(recipe, ir, recipe_multiply(recipe, reference, WORD));
    recipe_set(recipe, value, recipe_load_word(recipe, ir, WORD));
    recipe_place(recipe, done);
    return value;
}

static void load_trace(struct recipe *recipe, const struct luajit_walk *walk,
                       struct recipe_value traces, struct recipe_value number,
                       struct recipe_label none)
{
    recipe_if(recipe, recipe_subtract(recipe, number, 1), RECIPE_AT_LEAST, MAX_TRACE_NUMBER, none);
    struct recipe_value table = recipe_load_word(recipe, recipe_add(recipe, walk->universe, traces),
                                                 JIT_UNIVERSE_TRACE_BASE);
    recipe_set(recipe, walk->trace,
               recipe_load_word(recipe, table, recipe_multiply(recipe, number, WORD)));
}

// Sets the running trace. Returns how far into its code the sample is, or the call that it is in,
// in the unit of its snapshots.
static struct recipe_value find_offset(struct recipe *recipe, const struct luajit_walk *walk,
                                       struct recipe_value state, struct recipe_value traces,
                                       struct recipe_label none)
{
    struct recipe_value place = recipe_variable(recipe, recipe_pc());
#if defined(__aarch64__)
    state = luajit_arm64_find_trace(recipe, walk->c_frame, place, none);
#endif
    load_trace(recipe, walk, traces, state, none);
    struct recipe_value code = recipe_load_word(recipe, walk->trace, JIT_TRACE_CODE);
    struct recipe_value size = recipe_load(recipe, 4, walk->trace, JIT_TRACE_CODE_SIZE);
#if defined(__x86_64__)
    struct recipe_label found = recipe_label(recipe);
    recipe_if(recipe, recipe_subtract(recipe, place, code), RECIPE_BELOW, size, found);
    struct recipe_value at = recipe_subtract(recipe, walk->c_frame, TRACE_ENTRY_SIZE + WORD);
    at = recipe_subtract(recipe, at, recipe_load(recipe, 2, walk->trace, JIT_TRACE_SPILL_SIZE));
    recipe_if(recipe, at, RECIPE_BELOW, recipe_sp(), none);
    recipe_set(recipe, place, recipe_subtract(recipe, recipe_load_word(recipe, at, 0), 1));
    recipe_place(recipe, found);
#endif
    struct recipe_value offset = recipe_subtract(recipe, place, code);
    recipe_if(recipe, offset, RECIPE_AT_LEAST, size, none);
    recipe_set(recipe, walk->trace_place, place);
    return recipe_calculate(recipe, offset, RECIPE_DIVIDE,
                            arch_of_task(false)->instruction_alignment);
}

// The last snapshot whose code begins at or before the offset.
static struct recipe_value find_snapshot(struct recipe *recipe, const struct luajit_walk *walk,
                                         struct recipe_value offset, struct recipe_label none)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value first = recipe_load_word(recipe, walk->trace, JIT_TRACE_SNAPSHOTS);
    // Before 2021, a count that is never 0 stood there.
    recipe_if(recipe, recipe_load(recipe, 2, first, JIT_SNAPSHOT_CODE), RECIPE_NOT_EQUAL, 0, none);
    struct recipe_value count = recipe_load(recipe, 2, walk->trace, JIT_TRACE_SNAPSHOT_COUNT);
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, count, RECIPE_AT_MOST, 1, done);
    struct recipe_value half = recipe_shift_right(recipe, count, 1);
    struct recipe_value middle =
        recipe_add(recipe, first, recipe_multiply(recipe, half, JIT_SNAPSHOT_SIZE));
    recipe_set(recipe, count, recipe_subtract(recipe, count, half));
    recipe_if(recipe, recipe_load(recipe, 2, middle, JIT_SNAPSHOT_CODE), RECIPE_ABOVE, offset,
              each);
    recipe_set(recipe, first, middle);
    recipe_goto(recipe, each);
    recipe_place(recipe, done);
    return first;
}

// A snapshot says how to rebuild the interpreter's frames if a guard fails. After its entries come
// the program counter and the innermost frame's slot.
static void enter_trace(struct recipe *recipe, const struct luajit_walk *walk,
                        struct recipe_value state, struct recipe_value traces)
{
    struct recipe_label done = recipe_label(recipe);
    recipe_on_fault(recipe, done);
    recipe_set(recipe, walk->base, walk->trace_base);
    recipe_set(recipe, walk->pc, 0);
    recipe_if(recipe, traces, RECIPE_EQUAL, 0, done);
    recipe_set(recipe, walk->trace_place, LUAJIT_UNKNOWN);
    struct recipe_value snapshot =
        find_snapshot(recipe, walk, find_offset(recipe, walk, state, traces, done), done);
    struct recipe_value start =
        recipe_multiply(recipe, recipe_load(recipe, 4, snapshot, 0), ENTRY_SIZE);
    recipe_set(recipe, walk->entries,
               recipe_add(recipe, start, recipe_load_word(recipe, walk->trace, JIT_TRACE_ENTRIES)));
    struct recipe_value size = recipe_multiply(
        recipe, recipe_load(recipe, 1, snapshot, JIT_SNAPSHOT_ENTRY_COUNT), ENTRY_SIZE);
    recipe_set(recipe, walk->entries_end, recipe_add(recipe, walk->entries, size));
    struct recipe_value word = recipe_load_word(recipe, walk->entries_end, 0);
    recipe_set(recipe, walk->pc, recipe_shift_right(recipe, word, 8));
    struct recipe_value distance = recipe_multiply(recipe, lua_bits(recipe, word, 0, 8), WORD);
    recipe_set(recipe, walk->base, recipe_add(recipe, walk->base, distance));
    recipe_set(recipe, walk->inlined_above, walk->trace_base);
    // A tail call has replaced the function in which the trace began.
    recipe_if(recipe, size, RECIPE_EQUAL, 0, done);
    recipe_if(recipe, recipe_load(recipe, 1, walk->entries, ENTRY_SLOT), RECIPE_NOT_EQUAL, 0, done);
    recipe_set(recipe, walk->inlined_above, recipe_subtract(recipe, walk->trace_base, WORD));
    recipe_place(recipe, done);
}

static void require_on_stack(struct recipe *recipe, const struct luajit_walk *walk,
                             struct recipe_value base, struct recipe_label fail)
{
    recipe_on_fault(recipe, fail);
    recipe_if(recipe, base, RECIPE_AT_MOST, walk->stack, fail);
    recipe_if(recipe, base, RECIPE_ABOVE,
              recipe_load_word(recipe, walk->thread, JIT_THREAD_STACK_END), fail);
}

// Returns the frame's function.
static struct recipe_value require_frame(struct recipe *recipe, const struct luajit_walk *walk,
                                         struct recipe_value base, struct recipe_label fail)
{
    require_on_stack(recipe, walk, base, fail);
    struct recipe_value closure =
        lua_bits(recipe, recipe_load_word(recipe, base, -FRAME_HEAD), 0, JIT_POINTER_BITS);
    recipe_if(recipe, recipe_load(recipe, 1, closure, JIT_OBJECT_TYPE), RECIPE_NOT_EQUAL,
              JIT_TYPE_FUNCTION, fail);
    return closure;
}

static void require_running(struct recipe *recipe, const struct luajit_walk *walk,
                            struct recipe_value base, struct recipe_value pc,
                            struct recipe_label fail)
{
    struct recipe_value closure = require_frame(recipe, walk, base, fail);
    recipe_if(recipe, recipe_load(recipe, 1, closure, JIT_CLOSURE_KIND), RECIPE_NOT_EQUAL, 0, fail);
    struct recipe_value code = recipe_load_word(recipe, closure, JIT_CLOSURE_CODE);
    struct recipe_value count = recipe_load(recipe, 4, code, JIT_PROTO_CODE_COUNT - JIT_PROTO_SIZE);
    struct recipe_value size = recipe_multiply(recipe, count, LUA_INSTRUCTION_SIZE);
    recipe_if(recipe, recipe_subtract(recipe, pc, code), RECIPE_ABOVE, size, fail);
}

static void require_link(struct recipe *recipe, const struct luajit_walk *walk,
                         struct recipe_label fail)
{
    struct recipe_label distance = recipe_label(recipe), done = recipe_label(recipe);
    recipe_if(recipe, walk->link, RECIPE_HAS_ANY_BIT, LUA_INSTRUCTION_SIZE - 1, distance);
    recipe_on_fault(recipe, fail);
    require_running(recipe, walk, luajit_caller_base(recipe, walk->base, walk->link), walk->link,
                    fail);
    recipe_goto(recipe, done);
    recipe_place(recipe, distance);
    recipe_if(recipe, walk->link, RECIPE_ABOVE, recipe_subtract(recipe, walk->base, walk->stack),
              fail);
    recipe_place(recipe, done);
}

// During a call or a return, the base is the callee's while the program counter is the caller's,
// and the callee's function or link may be missing.
static void take_registers(struct recipe *recipe, const struct luajit_walk *walk,
                           struct recipe_label found, const struct luajit_starts *starts)
{
    struct recipe_label skip = starts->at_link, lost = starts->lost, in_lua = recipe_label(recipe);
    struct recipe_label between = recipe_label(recipe), stored = recipe_label(recipe);
    recipe_set(recipe, walk->base, recipe_register(JIT_BASE_REGISTER));
    recipe_set(recipe, walk->pc, recipe_register(JIT_PC_REGISTER));
    require_running(recipe, walk, walk->base, walk->pc, between);
    recipe_set(recipe, walk->link, recipe_load_word(recipe, walk->base, -WORD));
    require_link(recipe, walk, between);
    recipe_goto(recipe, found);
    recipe_place(recipe, between);
    recipe_set(recipe, walk->link, walk->pc);
    recipe_if(recipe, walk->link, RECIPE_HAS_ANY_BIT, LUA_INSTRUCTION_SIZE - 1, stored);
    require_link(recipe, walk, stored);
    recipe_goto(recipe, skip);
    recipe_place(recipe, stored);
    recipe_on_fault(recipe, lost);
    // A link to C that is not yet stored means that the VM is being entered.
    recipe_if(recipe, recipe_and(recipe, walk->pc, LUA_INSTRUCTION_SIZE - 1), RECIPE_NOT_EQUAL,
              JIT_LINK_C, in_lua);
    recipe_if(recipe, recipe_load_word(recipe, walk->base, -WORD), RECIPE_EQUAL, walk->pc, in_lua);
    recipe_set(recipe, walk->base, recipe_load_word(recipe, walk->thread, JIT_THREAD_BASE));
    recipe_goto(recipe, starts->outside);
    recipe_place(recipe, in_lua);
    require_on_stack(recipe, walk, walk->base, lost);
    recipe_set(recipe, walk->link, recipe_load_word(recipe, walk->base, -WORD));
    require_link(recipe, walk, lost);
    recipe_goto(recipe, skip);
}

// Only unwinding tells where a callee has put the register. So this takes the first word below the
// VM's frame that could be a base, or else the register itself, for profd to check.
static void guess_saved_base(struct recipe *recipe, const struct luajit_walk *walk,
                             struct recipe_label found, const struct luajit_starts *starts)
{
    struct recipe_label lost = starts->lost, no_function = recipe_label(recipe);
    struct recipe_label next = recipe_label(recipe), check = recipe_label(recipe);
    struct recipe_value at = recipe_variable(recipe, walk->c_frame);
    struct recipe_value lowest = recipe_subtract(recipe, at, SAVED_BASE_REACH);
    recipe_place(recipe, next);
    recipe_on_fault(recipe, lost);
    recipe_if(recipe, at, RECIPE_BELOW, recipe_sp(), lost);
    recipe_if(recipe, at, RECIPE_BELOW, lowest, lost);
    recipe_set(recipe, at, recipe_subtract(recipe, at, WORD));
    recipe_set(recipe, walk->base, recipe_register(JIT_SAVED_BASE_REGISTER));
    recipe_if(recipe, at, RECIPE_BELOW, recipe_sp(), check);
    recipe_set(recipe, walk->base, recipe_load_word(recipe, at, 0));
    recipe_place(recipe, check);
    require_on_stack(recipe, walk, walk->base, next);
    recipe_set(recipe, walk->guessed_base, walk->base);
    require_frame(recipe, walk, walk->base, no_function);
    recipe_goto(recipe, found);
    // A builtin may have put its first result there already.
    recipe_place(recipe, no_function);
    recipe_set(recipe, walk->link, recipe_load_word(recipe, walk->base, -WORD));
    recipe_if(recipe, walk->link, RECIPE_HAS_ANY_BIT, LUA_INSTRUCTION_SIZE - 1, next);
    require_link(recipe, walk, next);
    recipe_goto(recipe, starts->at_link);
}

// The VM's own code runs with the state of C just around a call of C, and as it is entered or left.
static void check_edges(struct recipe *recipe, const struct luajit_walk *walk,
                        struct recipe_label found, const struct luajit_starts *starts)
{
#if defined(__x86_64__)
    struct recipe_label edge = recipe_label(recipe);
    struct recipe_value closure = require_frame(recipe, walk, walk->base, edge);
    recipe_if(recipe, recipe_load_word(recipe, closure, JIT_CLOSURE_C_FUNCTION), RECIPE_EQUAL,
              recipe_register(JIT_C_FUNCTION_REGISTER), found);
    recipe_place(recipe, edge);
    // In place of a program counter it has the kind of link, or else the base that it returns to.
    struct recipe_value pc = recipe_register(JIT_PC_REGISTER);
    recipe_if(recipe, pc, RECIPE_EQUAL, JIT_LINK_C, starts->outside);
    recipe_if(recipe, pc, RECIPE_EQUAL, JIT_LINK_PROTECTED_C, starts->outside);
    recipe_set(recipe, walk->base, pc);
    require_frame(recipe, walk, walk->base, starts->lost);
    recipe_goto(recipe, starts->outside);
#else
    recipe_if(recipe, walk->base, RECIPE_NOT_EQUAL, recipe_register(JIT_BASE_REGISTER),
              starts->lost);
    recipe_goto(recipe, found);
#endif
}

void luajit_find_innermost(struct recipe *recipe, const struct luajit_walk *walk,
                           struct recipe_value state, struct recipe_value traces,
                           const struct luajit_starts *starts)
{
    struct recipe_label no_trace = recipe_label(recipe), registers = recipe_label(recipe);
    struct recipe_label saved = recipe_label(recipe), found = recipe_label(recipe);
    recipe_set(recipe, walk->trace_base,
               recipe_load_word(recipe, walk->universe, JIT_UNIVERSE_TRACE_BASE));
    recipe_if(recipe, walk->trace_base, RECIPE_EQUAL, 0, no_trace);
    enter_trace(recipe, walk, state, traces);
    recipe_goto(recipe, found);

    recipe_place(recipe, no_trace);
    recipe_on_fault(recipe, starts->lost);
    // C code that the VM runs under protection has a negative count.
    recipe_if(recipe, recipe_load(recipe, 4, walk->c_frame, JIT_C_FRAME_RESULTS), RECIPE_ABOVE,
              INT32_MAX, found);
    struct recipe_label interpreting = recipe_label(recipe);
    recipe_if(recipe, state, RECIPE_EQUAL, IN_INTERPRETER, interpreting);
    recipe_if(recipe, state, RECIPE_NOT_EQUAL, IN_C, found);
    recipe_if(recipe, walk->c_frame, RECIPE_NOT_EQUAL, recipe_sp(), found);
    check_edges(recipe, walk, found, starts);
    recipe_place(recipe, interpreting);
    recipe_if(recipe, walk->c_frame, RECIPE_EQUAL, recipe_sp(), registers);
#if defined(__x86_64__)
    recipe_on_fault(recipe, found);
    struct recipe_value after_call = recipe_load_word(recipe, walk->c_frame, -WORD);
    for (size_t i = 0; i < RESTORE_REACH; i++)
        recipe_if(recipe, lua_bits(recipe, recipe_load(recipe, 4, after_call, i), 0, 24),
                  RECIPE_EQUAL, RESTORE_BASE, saved);
    // The VM's own helpers push nothing and keep its registers.
    recipe_if(recipe, recipe_subtract(recipe, walk->c_frame, WORD), RECIPE_NOT_EQUAL, recipe_sp(),
              found);
    require_running(recipe, walk, recipe_register(JIT_BASE_REGISTER),
                    recipe_register(JIT_PC_REGISTER), found);
#else
    recipe_goto(recipe, saved);
#endif
    recipe_place(recipe, registers);
    take_registers(recipe, walk, found, starts);
    recipe_place(recipe, saved);
    guess_saved_base(recipe, walk, found, starts);
    recipe_place(recipe, found);
    recipe_on_fault(recipe, NO_LABEL);
}
