#include "runtime/perl/loops.h"

// From docatch() to the loop that it was called by: an op's handler, and its helper.
#define MAX_FRAMES_TO_CATCHER 3
// Each costs a search of the stack, and takes a few of its frames.
#define MAX_SAVED_OPS 256

struct pairing {
    const struct perl_code *code;
    const struct user_stack *stack;
    bool has_frames[MAX_USER_FRAMES];
    size_t loops; // for which that is set
    bool runs_main;
};

static bool is_in(const struct perl_code *code, const struct user_stack *stack, size_t position,
                  enum perl_function function)
{
    return position < stack->depth &&
           stack->frames[position].address - code->functions[function].start <
               code->functions[function].size;
}

static bool is_loop(const struct perl_code *code, const struct user_stack *stack, size_t position)
{
    return is_in(code, stack, position, PERL_LOOP) ||
           is_in(code, stack, position, PERL_DEBUGGING_LOOP);
}

bool perl_has_loop(const struct perl_code *code, const struct user_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (is_loop(code, stack, i))
            return true;
    }
    return false;
}

// It passes the traps of the frames before, so positions must not fall from call to call.
static bool holds_trap(const struct user_stack *stack, size_t position, struct reader *traps)
{
    if (position + 1 >= stack->depth)
        return false;
    for (struct reader ahead = *traps;; *traps = ahead) {
        uint64_t trap = reader_u64(&ahead);
        if (!trap || trap >= stack->frames[position].sp)
            return trap && trap < stack->frames[position + 1].sp;
    }
}

// Two of Perl's own functions catch `die` around a loop without pushing a context. The compiler
// does it to fold constants. docatch() does it at the first `eval` in a sub that C code has called,
// and the new loop carries on the work of the old one, so only the old one is shown.
static void find_loops(struct pairing *pairing, struct reader traps, struct stack_edits *edits)
{
    const struct perl_code *code = pairing->code;
    const struct user_stack *stack = pairing->stack;
    for (size_t i = 0; i < stack->depth; i++) {
        if (!is_loop(code, stack, i))
            continue;
        size_t caller = i + 1;
        bool is_called =
            is_in(code, stack, caller, PERL_CALL) || is_in(code, stack, caller, PERL_EVAL);
        bool is_main = !is_called && (is_in(code, stack, caller, PERL_RUN) ||
                                      is_in(code, stack, caller + 1, PERL_RUN));
        pairing->runs_main |= is_main;
        // Newer versions catch `die` around a `defer` block too.
        bool is_deferred = is_in(code, stack, caller + 1, PERL_LEAVE_SCOPE) ||
                           is_in(code, stack, caller + 2, PERL_LEAVE_SCOPE);
        if (is_called || is_main || is_deferred || !holds_trap(stack, caller, &traps)) {
            pairing->has_frames[i] = true;
            pairing->loops++;
            continue;
        }
        size_t outer = caller + 1;
        while (outer < caller + MAX_FRAMES_TO_CATCHER && !is_loop(code, stack, outer))
            outer++;
        for (size_t plumbing = i; is_loop(code, stack, outer) && plumbing < outer; plumbing++)
            stack_edits_remove(edits, plumbing);
    }
}

// call_sv() runs a method in a loop, which has no context if the method is XS code. The op that
// call_sv() has made is then still the current one when that code calls Perl. Returns whether all
// such loops are known.
static bool spare_loops_of_xs(struct pairing *pairing, struct reader saved_ops)
{
    const struct user_stack *stack = pairing->stack;
    bool has_all = true;
    for (size_t left = MAX_SAVED_OPS; left && reader_left(&saved_ops); left--) {
        uint64_t op = reader_u64(&saved_ops);
        has_all &= op != 0;
        size_t holder = splice_find_holder(stack, op);
        if (holder && is_in(pairing->code, stack, holder, PERL_CALL) &&
            pairing->has_frames[holder - 1]) {
            pairing->has_frames[holder - 1] = false;
            pairing->loops--;
        }
    }
    return has_all && !reader_left(&saved_ops);
}

static bool has_frames(const void *pairing, UNUSED const struct user_stack *stack, size_t position)
{
    return ((const struct pairing *)pairing)->has_frames[position];
}

bool perl_place_frames(const struct perl_code *code, const struct user_stack *stack,
                       const struct perl_frames *frames, struct stack_edits *edits)
{
    struct pairing pairing = {.code = code, .stack = stack};
    find_loops(&pairing, frames->traps, edits);
    size_t count = frames->count, groups = 0;
    // It is not running in a BEGIN or END block, in a thread, or when a host calls a sub.
    if (frames->ends_in_main && !pairing.runs_main &&
        (count == 1 || frames->frames[count - 2].ends_group))
        count--;
    for (size_t i = 0; i < count; i++)
        groups += frames->frames[i].ends_group;
    // Any of the loops may then be the one without frames.
    if (!spare_loops_of_xs(&pairing, frames->saved_ops) && pairing.loops > groups)
        return false;
    // A sub that has called another is running, so its loop must be one that profd does not know.
    if (frames->is_whole && stack->ending == STACK_WHOLE && groups > pairing.loops &&
        !frames->frames[0].ends_group)
        return false;
    return splice_by_counting(&(struct splice){.stack = stack,
                                               .frames = frames->frames,
                                               .count = count,
                                               .is_whole = frames->is_whole,
                                               .is_loop = has_frames,
                                               .context = &pairing},
                              edits);
}
