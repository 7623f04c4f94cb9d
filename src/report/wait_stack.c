#include "report/wait_stack.h"

// A thread waits for work right in its main loop: at most a starter, the loop, a queue's method and
// a wrapper. A wait within a request lies deeper.
#define MAX_SHALLOW_FRAMES 4
// The names of so many callers tell what a wait is good for.
#define HINTING_CALLERS 3
// Of a runtime's native code, between two functions that wait.
#define MAX_GLUE_FRAMES 3

struct stack {
    const struct wait_frame *frames;
    size_t count;
    size_t user;     // the first frame that is not the kernel's
    size_t caller;   // the program's innermost frame, or `count`
    bool has_script; // the program is interpreted, so native code is only what it calls
};

static bool is_kernel(const struct wait_frame *frame)
{
    return frame->origin == ORIGIN_KERNEL || frame->origin == ORIGIN_SCHEDULER;
}

static bool is_programs(const struct stack *stack, size_t at)
{
    const struct wait_frame *frame = &stack->frames[at];
    if (frame->origin != ORIGIN_PROGRAM || frame->is_truncation)
        return false;
    if (stack->has_script)
        return frame->kind == FRAME_INTERPRETED;
    bool is_entry = at && at + 1 == stack->count && frame[-1].origin == ORIGIN_SYSTEM;
    return frame->is_named || !is_entry;
}

static size_t find_caller(const struct stack *stack)
{
    size_t caller = stack->count;
    for (size_t at = stack->user; at < stack->count; at++) {
        if (stack->frames[at].origin == ORIGIN_MECHANISM) {
            caller = stack->count; // the unnamed frames so far were its parts
        } else if (is_programs(stack, at)) {
            caller = MIN(caller, at);
            if (stack->frames[at].is_named)
                break;
        }
    }
    return caller;
}

// The outermost frame knows best: a queue is made of a condition, and that of a futex.
static enum wait_reason find_reason(const struct stack *stack)
{
    enum wait_reason reason = REASON_UNKNOWN;
    bool is_settled = false;
    for (size_t at = 0; at < stack->caller; at++) {
        const struct wait_frame *frame = &stack->frames[at];
        enum wait_reason found = frame->reason;
        // CPython has one condition, and in a stripped build nothing else tells of it.
        if (found == REASON_CONDITION && at + 1 < stack->count && frame[1].is_python &&
            frame->origin == ORIGIN_SYSTEM)
            found = REASON_GIL;
        if (found && (REASONS[found].overrides || !is_settled))
            reason = found;
        // Whoever is stuck on a queue's lock is not waiting for work. But CPython's conditions are
        // made of locks.
        is_settled |= REASONS[found].overrides || (found == REASON_LOCK && !frame->is_python);
    }
    return reason;
}

static size_t find_kernel_call(const struct stack *stack)
{
    size_t at = 0;
    while (at + 1 < stack->count && stack->frames[at].origin == ORIGIN_SCHEDULER)
        at++;
    return at;
}

// For a stack that is all a runtime's.
static size_t find_call_without_caller(const struct stack *stack)
{
    size_t call = stack->user;
    while (call + 1 < stack->count && stack->frames[call].origin == ORIGIN_SYSTEM &&
           stack->frames[call + 1].origin == ORIGIN_SYSTEM)
        call++;
    for (size_t at = call; at < stack->count; at++) {
        if (stack->frames[at].reason && stack->frames[at].is_named)
            call = at;
    }
    for (size_t at = call + 1; at + 1 < stack->count; at++) {
        if (stack->frames[at].hints_at_wait)
            call = at;
        else if (stack->frames[at].origin != ORIGIN_ENGINE || at - call > MAX_GLUE_FRAMES)
            break;
    }
    return call;
}

static size_t find_call(const struct stack *stack)
{
    const struct wait_frame *frames = stack->frames;
    // A kernel thread, an interrupt, or a process of which only the name is known.
    if (stack->user == stack->count || frames[stack->user].kind == FRAME_MARKER)
        return find_kernel_call(stack);
    for (size_t at = stack->caller; at-- > stack->user;) {
        if (frames[at].is_idle_loop)
            return at;
    }
    if (stack->caller == stack->count)
        return find_call_without_caller(stack);
    for (size_t at = stack->caller; at-- > stack->user;) {
        if (frames[at].is_named && (frames[at].origin != ORIGIN_ENGINE || frames[at].reason))
            return at;
    }
    return stack->caller;
}

// Whether the call, or the nearest caller that has a name, is known to wait for work.
static bool is_in_idle_loop(const struct stack *stack, size_t call, enum wait_reason reason)
{
    if (stack->frames[call].is_idle_loop && call < stack->caller)
        return reason != REASON_LOCK;
    size_t at = stack->caller;
    while (at < stack->count && !stack->frames[at].is_named)
        at++;
    // The loop's handlers may have no names either.
    bool is_direct = at == stack->caller || stack->frames[call].origin == ORIGIN_MECHANISM ||
                     reason == REASON_EVENTS || reason == REASON_POLL;
    return at < stack->count && stack->frames[at].is_idle_loop && is_direct &&
           REASONS[reason].idleness != IDLE_NEVER;
}

// Without its debug symbols, glibc's sem_wait and pthread_join leave just two frames with no names.
// Its usual ways to wait for a lock keep theirs, or have one frame.
static bool is_unnamed_semaphore(const struct stack *stack)
{
    size_t at = stack->user;
    while (at < stack->count && stack->frames[at].origin == ORIGIN_SYSTEM &&
           !stack->frames[at].is_named)
        at++;
    return at - stack->user >= 2 && at < stack->count && stack->frames[at].origin != ORIGIN_SYSTEM;
}

static enum wait_idleness find_idleness(const struct stack *stack, size_t call,
                                        enum wait_reason reason, bool is_task)
{
    const struct wait_frame *frames = stack->frames;
    if (REASONS[reason].overrides)
        return IDLE_NEVER;
    if (is_in_idle_loop(stack, call, reason))
        return IDLE_ALWAYS;
    enum wait_idleness idleness = is_task && !reason ? IDLE_IF_CROWD : REASONS[reason].idleness;
    if (reason == REASON_FUTEX && is_unnamed_semaphore(stack))
        idleness = REASONS[REASON_SEMAPHORE].idleness;
    if (idleness == IDLE_NEVER || idleness == IDLE_ALWAYS)
        return idleness;
    size_t depth = 0;
    for (size_t at = stack->caller; at < stack->count; at++) {
        depth += is_programs(stack, at);
        if (depth <= HINTING_CALLERS && frames[at].hints_at_need)
            return IDLE_NEVER;
    }
    if (frames[stack->count - 1].is_truncation)
        return MIN(idleness, IDLE_IF_STILL);
    // Nothing of the program is waiting: it is a pool's empty worker, or a runtime's helper.
    if (!depth && stack->user < stack->count &&
        (is_task || idleness == IDLE_IF_SHALLOW || reason == REASON_POLL))
        return IDLE_ALWAYS;
    if (idleness == IDLE_IF_CROWD)
        return !depth ? IDLE_IF_STILL : depth > MAX_SHALLOW_FRAMES ? IDLE_IF_DORMANT : idleness;
    // A library that waits on a condition for some other purpose, such as an answer.
    bool is_indirect = frames[call].origin != ORIGIN_SYSTEM && call < stack->caller &&
                       !frames[call].reason && reason != REASON_JOIN;
    return depth > MAX_SHALLOW_FRAMES || is_indirect ? IDLE_IF_STILL : idleness;
}

struct wait_reading wait_read_stack(const struct wait_frame *frames, size_t count, bool is_task)
{
    if (!count)
        return (struct wait_reading){0};
    struct stack stack = {.frames = frames, .count = count};
    while (stack.user < count && is_kernel(&frames[stack.user]))
        stack.user++;
    for (size_t at = stack.user; at < count; at++)
        stack.has_script |=
            frames[at].origin == ORIGIN_PROGRAM && frames[at].kind == FRAME_INTERPRETED;
    stack.caller = find_caller(&stack);
    size_t call = find_call(&stack);
    enum wait_reason reason = find_reason(&stack);
    return (struct wait_reading){
        .call = call,
        .reason = reason,
        .idleness = find_idleness(&stack, call, reason, is_task),
    };
}
