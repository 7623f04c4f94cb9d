#include "runtime/beam/copy.h"

#include "runtime/beam/arm64.h"
#include "runtime/beam/modules.h"

#define WORD 8
// The outermost C functions have saved the JIT's registers within this many bytes.
#define SAVED_REGISTERS_REACH 512
#define FROM_R15_TO_R13 16
#define FROM_R15_TO_RBP 32
// A stack has seldom grown by more since the JIT last stored its top.
#define LIKELY_GROWTH 512
// The JIT goes back to the Erlang stack within this many bytes of code after a call.
#define MAX_CODE_AFTER_CALL 256
#define CODE_AT_ONCE 8
#define RESTORE_FROM_REGISTER 0xec8948                                 // mov %rbp,%rsp
#define RESTORE_FROM_PROCESS (0x658b49 | BEAM_PROCESS_STACK_TOP << 24) // mov N(%r13),%rsp
// How its assembler begins a jump to a fixed address.
#define FAR_JUMP 0xe940
#define FAR_JUMP_BY_TABLE 0x25ff
// The JIT's shared routines push no more than this, and are called without aligning the address.
#define RED_ZONE_SIZE 48
// A repeat of a return address is dropped only beyond the innermost frame, which is taken to be no
// larger than this. Within it, the first one may be stale.
#define MAX_INNERMOST_FRAME 512
// A traced function returns to one of the routines that lie this near the one for a normal exit.
#define TRACE_ROUTINES_REACH (2 * KIB)
// With %rbp: the stack's alignment for C, the size of a call's jump with its padding, and the
// register through which a function returns.
#define C_ALIGNMENT 16
#define MAX_CALL_JUMP 8
#define RETURN_REGISTER 1

// A loop over the words that the JIT's callees may have saved, from the outermost one on.
struct saved_words {
    struct recipe_value slot, word;
    struct recipe_label next;
};

static struct saved_words each_saved_word(struct recipe *recipe, struct recipe_value base,
                                          struct recipe_label done)
{
    struct saved_words each = {.slot =
                                   recipe_variable(recipe, recipe_subtract(recipe, base, WORD))};
    struct recipe_value last = recipe_subtract(recipe, base, SAVED_REGISTERS_REACH);
    each.next = recipe_here(recipe);
    recipe_set(recipe, each.slot, recipe_subtract(recipe, each.slot, WORD));
    recipe_if(recipe, each.slot, RECIPE_BELOW, last, done);
    recipe_if(recipe, each.slot, RECIPE_BELOW, recipe_sp(), done);
    each.word = recipe_load_word(recipe, each.slot, 0);
    recipe_if(recipe, each.word, RECIPE_HAS_ANY_BIT, WORD - 1, each.next);
    return each;
}

// Where the stack pointer is when the JIT calls C. With %rbp, its shared routines are called on the
// thread's stack, so it aligns the pointer, whose former value is the first of the VM's registers.
static struct recipe_value find_c_base(struct recipe *recipe, const struct beam_layout *layout,
                                       struct recipe_value base)
{
    if (layout->convention != BEAM_IN_RBP)
        return base;
    struct recipe_value former = recipe_load_word(recipe, base, 0);
    return recipe_and(recipe, recipe_subtract(recipe, former, C_ALIGNMENT - 1), -C_ALIGNMENT);
}

// While a match specification runs, as in ets:select/2, a dummy stands in for the process.
static void find_process_behind_match(struct recipe *recipe, struct recipe_value base,
                                      struct recipe_value process, struct recipe_label none)
{
    struct saved_words each = each_saved_word(recipe, base, none);
    struct recipe_label former = recipe_on_fault(recipe, each.next);
    struct recipe_value id = recipe_load(recipe, 1, each.word, 0);
    recipe_if(recipe, recipe_and(recipe, id, 0xf), RECIPE_NOT_EQUAL, BEAM_TAG_PID, each.next);
    recipe_on_fault(recipe, former);
    recipe_set(recipe, process, each.word);
}

// %rbp has been saved, or else is still there. It is nearer to the end of the process's memory than
// any pointer into the heap. Words that lie beyond a likely one are more often stale than saved.
static void guess_top(struct recipe *recipe, struct recipe_value base, struct recipe_value process,
                      struct recipe_value heap_end, struct recipe_value top)
{
    struct recipe_label last = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value likely = recipe_subtract(
        recipe, recipe_load_word(recipe, process, BEAM_PROCESS_STACK_TOP), LIKELY_GROWTH);
    recipe_set(recipe, top, 0);
    struct saved_words each = each_saved_word(recipe, base, last);
    recipe_if(recipe, each.word, RECIPE_AT_LEAST, heap_end, each.next);
    recipe_if(recipe, each.word, RECIPE_AT_MOST, top, each.next);
    recipe_set(recipe, top, each.word);
    recipe_if(recipe, top, RECIPE_BELOW, likely, each.next);
    // In a small process it may be the top of the heap, in %r15. GCC pushes that before the others.
    recipe_if(recipe, recipe_load_word(recipe, each.slot, -FROM_R15_TO_R13), RECIPE_NOT_EQUAL,
              process, done);
    struct recipe_value other = recipe_load_word(recipe, each.slot, -FROM_R15_TO_RBP);
    recipe_if(recipe, other, RECIPE_AT_LEAST, heap_end, done);
    recipe_if(recipe, other, RECIPE_AT_MOST, top, done);
    recipe_set(recipe, top, other);
    recipe_goto(recipe, done);
    recipe_place(recipe, last);
    recipe_if(recipe, recipe_fp(), RECIPE_AT_LEAST, heap_end, done);
    recipe_if(recipe, recipe_fp(), RECIPE_AT_MOST, top, done);
    recipe_set(recipe, top, recipe_fp());
    recipe_place(recipe, done);
}

// How the JIT will go back to the Erlang stack tells where it has left its top.
static void choose_by_restore(struct recipe *recipe, struct recipe_value code,
                              struct recipe_label from_process, struct recipe_label none)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value at = recipe_variable(recipe, code);
    struct recipe_value end = recipe_add(recipe, code, MAX_CODE_AFTER_CALL);
    struct recipe_label each = recipe_here(recipe);
    for (size_t offset = 0; offset < CODE_AT_ONCE; offset++) {
        struct recipe_label next = recipe_label(recipe);
        struct recipe_value bytes = recipe_load(recipe, 4, at, offset);
        recipe_if(recipe, bytes, RECIPE_HAS_ANY_BIT,
                  0xffffff & ~(RESTORE_FROM_PROCESS | RESTORE_FROM_REGISTER), next);
        recipe_if(recipe, bytes, RECIPE_EQUAL, RESTORE_FROM_PROCESS, from_process);
        recipe_if(recipe, recipe_and(recipe, bytes, 0xffffff), RECIPE_EQUAL, RESTORE_FROM_REGISTER,
                  done);
        recipe_place(recipe, next);
    }
    recipe_set(recipe, at, recipe_add(recipe, at, CODE_AT_ONCE));
    recipe_if(recipe, at, RECIPE_BELOW, end, each);
    recipe_goto(recipe, none);
    recipe_place(recipe, done);
}

// A scheduler's thread never ends, and these frames never change. So no sample needs them, or the
// VM's registers below them.
static void copy_thread_top(struct recipe *recipe, struct recipe_value base)
{
    recipe_begin_kept_section(recipe, base);
    struct recipe_value start = recipe_add(recipe, base, BEAM_REGISTERS_SIZE);
    recipe_emit(recipe, start);
    recipe_emit_bytes(recipe, start, recipe_subtract(recipe, RECIPE_THREAD_POINTER, start),
                      BEAM_THREAD_TOP_SIZE);
    recipe_end_section(recipe);
}

// A module ends with jumps to the JIT's shared routines, and its table counts them as a part of its
// last function. They belong to the routines.
static void forget_far_jump(struct recipe *recipe, struct recipe_value address)
{
    struct recipe_label forget = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label former = recipe_on_fault(recipe, done);
    struct recipe_value bytes = recipe_load(recipe, 2, address, 0);
    recipe_on_fault(recipe, former);
    recipe_if(recipe, bytes, RECIPE_EQUAL, FAR_JUMP, forget);
    recipe_if(recipe, bytes, RECIPE_NOT_EQUAL, FAR_JUMP_BY_TABLE, done);
    recipe_place(recipe, forget);
    recipe_set(recipe, address, 0);
    recipe_place(recipe, done);
}

struct start {
    struct recipe_value top, end;
    struct recipe_value base;                // of the VM's registers; 0 on a dirty scheduler
    struct recipe_value resumes_at, address; // of the JIT's innermost code
};

struct exits {
    struct recipe_label in_erlang, stored, none;
};

// Goes on for a quick call.
static void follow_rsp(struct recipe *recipe, const struct start *start, struct recipe_value place,
                       struct recipe_value heap, struct recipe_value heap_size,
                       const struct exits *exits)
{
    struct recipe_label on_thread_stack = recipe_label(recipe), has_code = recipe_label(recipe);
    recipe_set(recipe, place, BEAM_IN_ERLANG);
    recipe_set(recipe, start->top, recipe_sp());
    recipe_if(recipe, recipe_subtract(recipe, start->top, heap), RECIPE_AT_LEAST, heap_size,
              on_thread_stack);
    forget_far_jump(recipe, start->address);
    recipe_goto(recipe, exits->in_erlang);

    recipe_place(recipe, on_thread_stack);
    recipe_if(recipe, recipe_sp(), RECIPE_EQUAL, start->base, has_code);
    recipe_set(recipe, start->resumes_at, recipe_load_word(recipe, start->base, -WORD));
    recipe_set(recipe, start->address, recipe_subtract(recipe, start->resumes_at, 1));
    recipe_place(recipe, has_code);
    recipe_set(recipe, place, BEAM_IN_CALL);
    choose_by_restore(recipe, start->resumes_at, exits->stored, exits->none);
    recipe_set(recipe, place, BEAM_IN_QUICK_CALL);
}

// Emits all that precedes the frames.
static struct start find_start(struct recipe *recipe, const struct beam_layout *layout,
                               struct recipe_value scheduler, struct recipe_label idle)
{
    struct recipe_label none = recipe_label(recipe);
    struct recipe_label is_real = recipe_label(recipe), check = recipe_label(recipe);
    struct recipe_label is_normal = recipe_label(recipe), stored = recipe_label(recipe);
    struct recipe_label emit = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value process =
        recipe_variable(recipe, recipe_load_word(recipe, scheduler, BEAM_SCHEDULER_PROCESS));
    recipe_if(recipe, process, RECIPE_EQUAL, 0, idle);
    struct start start = {.top = recipe_variable(recipe, 0),
                          .base = recipe_variable(recipe, 0),
                          .resumes_at = recipe_variable(recipe, 0),
                          .address = recipe_variable(recipe, 0)};
    struct recipe_value base = recipe_load_word(recipe, scheduler, BEAM_SCHEDULER_REGISTERS);
    recipe_if(recipe, process, RECIPE_NOT_EQUAL,
              recipe_load_word(recipe, scheduler, BEAM_SCHEDULER_MATCH_PROCESS), is_real);
    find_process_behind_match(recipe, find_c_base(recipe, layout, base), process, none);
    recipe_place(recipe, is_real);
    struct recipe_value heap = recipe_load_word(recipe, process, layout->process_heap_end - WORD);
    struct recipe_value heap_end = recipe_load_word(recipe, process, layout->process_heap_end);
    struct recipe_value heap_size = recipe_subtract(recipe, heap_end, heap);
    start.end = heap_end;
    // A collector stores the top of the stack's copy, and then frees the memory that registers and
    // the process's other fields still point to.
    struct recipe_value stored_top = recipe_load_word(recipe, process, BEAM_PROCESS_STACK_TOP);
    recipe_if(recipe, recipe_subtract(recipe, stored_top, heap), RECIPE_ABOVE, heap_size, none);
    struct recipe_value place = recipe_variable(recipe, BEAM_IN_DIRTY_CALL);
    recipe_if(recipe, recipe_load(recipe, 4, scheduler, BEAM_SCHEDULER_IS_DIRTY), RECIPE_EQUAL, 0,
              is_normal);
    recipe_set(recipe, start.resumes_at,
               recipe_load_word(recipe, process, layout->process_resumes_at));
    recipe_set(recipe, start.address, recipe_subtract(recipe, start.resumes_at, 1));
    recipe_goto(recipe, stored);

    recipe_place(recipe, is_normal);
    recipe_set(recipe, start.base, base);
    recipe_set(recipe, start.resumes_at, recipe_pc());
    recipe_set(recipe, start.address, recipe_pc());
    recipe_set(recipe, place, BEAM_IN_QUICK_CALL);
    if (layout->convention == BEAM_IN_X20) {
        beam_arm64_forget_veneer(recipe, start.address);
        beam_arm64_guess_top(recipe, base, heap, heap_size, start.top, stored);
    } else {
        if (layout->convention == BEAM_IN_RSP)
            follow_rsp(recipe, &start, place, heap, heap_size, &(struct exits){emit, stored, none});
        else
            forget_far_jump(recipe, start.address);
        guess_top(recipe, find_c_base(recipe, layout, base), process, heap_end, start.top);
    }
    recipe_goto(recipe, check);

    recipe_place(recipe, stored);
    recipe_set(recipe, start.top, stored_top);
    recipe_place(recipe, check);
    recipe_if(recipe, recipe_subtract(recipe, start.top, heap), RECIPE_BELOW, heap_size, emit);
    recipe_place(recipe, none);
    recipe_emit(recipe, BEAM_LOST);
    recipe_goto(recipe, idle);

    recipe_place(recipe, emit);
    recipe_emit(recipe, place);
    recipe_emit(recipe, process);
    recipe_emit(recipe, start.top);
    recipe_emit(recipe, recipe_load_word(recipe, start.top, 0));
    if (layout->convention == BEAM_IN_RSP) {
        recipe_if(recipe, place, RECIPE_EQUAL, BEAM_IN_DIRTY_CALL, done);
        copy_thread_top(recipe, base);
        recipe_end_stack(recipe, base);
        recipe_if(recipe, place, RECIPE_NOT_EQUAL, BEAM_IN_ERLANG, done);
        recipe_end_stack(recipe, recipe_sp());
    }
    recipe_place(recipe, done);
    return start;
}

// With %rbp: the return address of the shared routine or the C function that is running.
static struct recipe_value find_rbp_link(struct recipe *recipe, const struct beam_layout *layout,
                                         struct recipe_value base, struct recipe_label none)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value slot = recipe_subtract(recipe, base, WORD);
    recipe_if(recipe, recipe_sp(), RECIPE_AT_LEAST, slot, done);
    recipe_if(recipe, recipe_load_word(recipe, base, 0), RECIPE_NOT_EQUAL, base, done);
    recipe_set(recipe, slot, recipe_subtract(recipe, find_c_base(recipe, layout, base), WORD));
    recipe_place(recipe, done);
    recipe_if(recipe, recipe_sp(), RECIPE_ABOVE, slot, none);
    return recipe_load_word(recipe, slot, 0);
}

// With %rbp: a call that has stored its return address, and has yet to jump, will go on there.
static void pass_pending_call(struct recipe *recipe, const struct start *start)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value word = recipe_load_word(recipe, start->top, 0);
    recipe_if(recipe, recipe_subtract(recipe, word, start->resumes_at), RECIPE_ABOVE, MAX_CALL_JUMP,
              done);
    recipe_set(recipe, start->resumes_at, word);
    recipe_place(recipe, done);
}

// Once, after the program counter: a return address that is not on the Erlang stack. It counts as
// if it were just below the top. But with %rbp, a function that returns has taken it from the top.
static void copy_link(struct recipe *recipe, const struct start *start,
                      const struct beam_modules *modules, struct recipe_label copy,
                      struct recipe_label none)
{
    recipe_if(recipe, start->base, RECIPE_EQUAL, 0, none);
    struct recipe_value base = recipe_variable(recipe, start->base);
    recipe_set(recipe, start->base, 0);
    struct recipe_value slot = recipe_subtract(recipe, start->top, WORD), link;
    if (modules->layout->convention == BEAM_IN_X20) {
        link = beam_arm64_find_link(recipe, base, modules->has_function, none);
    } else {
        struct recipe_label outside = recipe_label(recipe), found = recipe_label(recipe);
        link = recipe_variable(recipe, recipe_register(RETURN_REGISTER));
        recipe_if(recipe, modules->has_function, RECIPE_EQUAL, 0, outside);
        recipe_if(recipe, recipe_load_word(recipe, start->top, 0), RECIPE_NOT_EQUAL, BEAM_NIL,
                  none);
        recipe_if(recipe, link, RECIPE_HAS_ANY_BIT, BEAM_TAG_MASK, none);
        recipe_set(recipe, slot, start->top);
        recipe_goto(recipe, found);
        recipe_place(recipe, outside);
        recipe_set(recipe, link, find_rbp_link(recipe, modules->layout, base, none));
        recipe_place(recipe, found);
    }
    recipe_emit(recipe, slot);
    recipe_set(recipe, start->resumes_at, link);
    recipe_set(recipe, start->address, recipe_subtract(recipe, link, 1));
    recipe_goto(recipe, copy);
}

// Passes the addresses of modules and of the routines, and whatever lies between the two.
static struct recipe_sieve sift_code(const struct beam_modules *modules,
                                     struct recipe_value routines, struct recipe_value end)
{
    struct recipe *recipe = modules->recipe;
    struct recipe_label has_low = recipe_label(recipe), has_high = recipe_label(recipe);
    struct recipe_sieve sieve = recipe_sieve(
        recipe, (struct recipe_sieve){.end = end, .mask = recipe_number(-1), .low = routines});
    recipe_if(recipe, routines, RECIPE_AT_MOST, modules->lowest, has_low);
    recipe_set(recipe, sieve.low, modules->lowest);
    recipe_place(recipe, has_low);
    struct recipe_value high = recipe_add(recipe, modules->lowest, modules->span);
    struct recipe_value routines_end = recipe_add(recipe, routines, 2 * TRACE_ROUTINES_REACH);
    recipe_if(recipe, high, RECIPE_AT_LEAST, routines_end, has_high);
    recipe_set(recipe, high, routines_end);
    recipe_place(recipe, has_high);
    recipe_set(recipe, sieve.size, recipe_subtract(recipe, high, sieve.low));
    return sieve;
}

// A stack holds only terms and return addresses, so it is searched as the VM itself does it.
void beam_copy_frames(struct recipe *recipe, const struct beam_layout *layout,
                      const struct beam_globals *globals, struct recipe_value scheduler)
{
    struct recipe_label next = recipe_label(recipe), copy = recipe_label(recipe);
    struct recipe_label is_sound = recipe_label(recipe), is_code = recipe_label(recipe);
    struct recipe_label beyond = recipe_label(recipe), bottom = recipe_label(recipe);
    struct recipe_label done = recipe_label(recipe);
    struct start start = find_start(recipe, layout, scheduler, done);
    struct beam_modules modules = beam_modules_open(recipe, layout, globals);
    struct recipe_value normal_exit = recipe_load_word(recipe, globals->normal_exit, 0);
    struct recipe_value routines = recipe_subtract(recipe, normal_exit, TRACE_ROUTINES_REACH);
    struct recipe_value slot = recipe_variable(recipe, recipe_subtract(recipe, start.top, WORD));
    struct recipe_sieve code = sift_code(&modules, routines, start.end);
    if (layout->convention == BEAM_IN_RBP)
        pass_pending_call(recipe, &start);
    recipe_emit(recipe, 0);
    recipe_place(recipe, copy);
    beam_modules_copy_frame(&modules, start.address, start.resumes_at);
    if (layout->convention != BEAM_IN_RSP)
        copy_link(recipe, &start, &modules, copy, next);

    recipe_place(recipe, next);
    struct recipe_value word = recipe_seek(recipe, slot, &code);
    recipe_if(recipe, word, RECIPE_EQUAL, normal_exit, bottom);
    recipe_if(recipe, word, RECIPE_EQUAL, 0, beyond);
    struct recipe_value depth = recipe_subtract(recipe, slot, start.top);
    recipe_if(recipe, word, RECIPE_HAS_NO_BIT, BEAM_TAG_MASK, is_sound);
    recipe_if(recipe, modules.has_function, RECIPE_NOT_EQUAL, 0, next);
    recipe_if(recipe, depth, RECIPE_AT_LEAST, RED_ZONE_SIZE, next);
    recipe_place(recipe, is_sound);
    recipe_if(recipe, recipe_subtract(recipe, word, modules.lowest), RECIPE_BELOW, modules.span,
              is_code);
    recipe_if(recipe, recipe_subtract(recipe, word, routines), RECIPE_AT_LEAST,
              2 * TRACE_ROUTINES_REACH, next);
    recipe_place(recipe, is_code);
    recipe_emit(recipe, slot);
    recipe_set(recipe, start.resumes_at, word);
    recipe_set(recipe, start.address, recipe_subtract(recipe, word, 1));
    recipe_if(recipe, depth, RECIPE_BELOW, MAX_INNERMOST_FRAME, copy);
    recipe_set(recipe, code.except, word);
    recipe_goto(recipe, copy);

    recipe_place(recipe, beyond);
    recipe_stop(recipe, RECIPE_GAVE_UP);

    recipe_place(recipe, bottom);
    recipe_emit(recipe, slot);
    recipe_place(recipe, done);
}
