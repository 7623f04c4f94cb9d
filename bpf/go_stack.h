// A Go thread moves between a goroutine's stack, a system stack and a signal stack. The runtime's
// own records tell where they are; the offsets here hold from Go 1.18 on.
#pragma once

#include "stack_copy.h"

// What is copied of a goroutine's stack. A deeper one is followed by its frame pointers.
#define GO_STACK_CHUNKS 64
// Without cgo the thread pointer lies inside the thread's `m`, this near its start.
#define GO_M_HEAD_SIZE 256
// `m.curg` lies here from Go 1.25 on, and one word further before that.
#define GO_M_CURRENT_OFFSET 184
#define GO_G_M_OFFSET 48
// In `g`, the parked link register lies here from Go 1.25 on. Before that it follows a zero here.
#define GO_PARKED_LINK_OFFSET 88
// The frames that start a thread take less of its system stack, and those of a callback more.
#define GO_THREAD_START_SIZE 160

// In place of the top of a stack.
#define NO_GO 0
#define RUNS_ELSEWHERE 1
#define RUNS_SYSTEM 2

// Two pieces of the runtime's `g`, as the BPF stack has no room for all that lies between.
struct goroutine {
    __u64 stack_low, stack_high;
    __u64 m;
    __u64 parked_sp, parked_pc; // other words are read into these too
};

// Most words are no pointers, and a read that fails is a page fault.
static __always_inline bool read_go_record(struct stack_copy *copy, bool is_other, void *out,
                                           __u32 size, __u64 address)
{
    return address % 8 == 0 && address >= 0x10000 && address < USER_ADDRESS_LIMIT &&
           read_stack(copy, is_other, out, size, address);
}

static __always_inline bool stack_holds(const struct goroutine *g, __u64 address)
{
    return address >= g->stack_low && address < g->stack_high;
}

static __always_inline struct stack_part go_stack_part(__u64 from, __u64 top)
{
    __u64 start = from & ~(__u64)(STACK_CHUNK_SIZE - 1), chunks = chunks_between(start, top - 1);
    return (struct stack_part){start, chunks < GO_STACK_CHUNKS ? chunks : GO_STACK_CHUNKS};
}

static __always_inline struct stack_part top_of_go_stack(const struct goroutine *g)
{
    __u64 from = g->stack_high - 1 - (GO_STACK_CHUNKS - 1) * STACK_CHUNK_SIZE;
    return go_stack_part(stack_holds(g, from) ? from : g->stack_low, g->stack_high);
}

static __always_inline bool read_goroutine(struct stack_copy *copy, bool is_other,
                                           struct goroutine *g, __u64 address)
{
    return read_go_record(copy, is_other, &g->stack_low, 2 * sizeof(__u64), address) &&
           g->stack_low < g->stack_high &&
           read_stack(copy, is_other, &g->m, 3 * sizeof(__u64), address + GO_G_M_OFFSET);
}

// Goes from the running `g` to that of its thread's system stack, which it leaves in `g`. Returns
// the top of the running one's stack if that is a goroutine's or a signal's and holds `sp`.
static __always_inline __u64 read_system(struct stack_copy *copy, bool is_other,
                                         struct goroutine *g, __u64 running, __u64 sp)
{
    if (!read_goroutine(copy, is_other, g, running))
        return NO_GO;
    __u64 m = g->m, top = stack_holds(g, sp) ? g->stack_high : RUNS_ELSEWHERE;
    if (!read_go_record(copy, is_other, &g->parked_pc, sizeof(__u64), m))
        return NO_GO;
    if (g->parked_pc == running)
        return RUNS_SYSTEM;
    if (!read_goroutine(copy, is_other, g, g->parked_pc) || g->m != m)
        return NO_GO;
    copy->goroutine = running;
    return top;
}

// Reads the goroutine that the thread of `g` works for.
static __always_inline bool read_current(struct stack_copy *copy, bool is_other,
                                         struct goroutine *g)
{
    __u64 m = g->m;
    copy->goroutine = 0;
    if (!read_go_record(copy, is_other, &g->parked_sp, 2 * sizeof(__u64), m + GO_M_CURRENT_OFFSET))
        return false;
    __u64 address = g->parked_sp, older = g->parked_pc;
    if (!read_goroutine(copy, is_other, g, address) || g->m != m) {
        address = older;
        if (!read_goroutine(copy, is_other, g, address) || g->m != m)
            return false;
    }
    copy->goroutine = address;
#ifdef __TARGET_ARCH_arm64
    struct parked_registers *parked = &copy->parked;
    read_go_record(copy, is_other, &parked->pc, 2 * sizeof(__u64), address + GO_PARKED_LINK_OFFSET);
    parked->link_register = parked->pc ?: parked->link_register;
#endif
    return true;
}

// The C frames of a callback lie on the thread's own stack.
static __always_inline void plan_system_part(struct stack_copy *copy, struct task_struct *task)
{
    __u64 sp = copy->parked.system_sp, start = sp & ~(__u64)(STACK_CHUNK_SIZE - 1);
    __u64 top = task->mm->start_stack;
    if (!reaches(start, sp, top))
        top = thread_pointer(task, false);
    __u64 chunks = reaches(start, sp, top) ? chunks_between(start, top) : STACK_WINDOW_CHUNKS;
    const __u64 room = MAX_STACK_CHUNKS - 2 * GO_STACK_CHUNKS;
    copy->parts[1] = (struct stack_part){start, chunks < room ? chunks : room};
}

static __always_inline enum stack_reach plan_up_to(struct stack_copy *copy, __u64 top)
{
    __u64 start = copy->parts[0].address;
    bool is_near = top - start < GO_STACK_CHUNKS * STACK_CHUNK_SIZE;
    copy->parts[0].chunks =
        is_near ? chunks_between(start, top + RED_ZONE_SIZE) : STACK_WINDOW_CHUNKS;
    return is_near ? TOP_COVERED : TOP_TOO_FAR;
}

// Improves the plan if the thread runs Go.
static __always_inline enum stack_reach plan_go_stack(struct stack_copy *copy,
                                                      struct task_struct *task,
                                                      enum stack_reach reach, bool is_other)
{
    struct goroutine g;
    const __u64 *registers = (void *)bpf_task_pt_regs(task);
    // Go code keeps the running goroutine in a register, but C code and assembly do not.
    __u64 top = NO_GO;
    if (read_go_record(copy, is_other, &g.parked_pc, sizeof(__u64),
                       thread_pointer(task, false) + GOROUTINE_TLS_OFFSET))
        top = read_system(copy, is_other, &g, g.parked_pc, registers[REGISTER_SP]);
    // Rust and LLVM have signal stacks too, and following a register costs them a cache miss or a
    // page fault. But they run on the thread's own stack, and mostly keep no frame pointer.
    if (top == NO_GO && (reach != TOP_COVERED || !thread_pointer(task, false) ||
                         registers[REGISTER_FP] - registers[REGISTER_SP] < PAGE_SIZE))
        top =
            read_system(copy, is_other, &g, registers[REGISTER_GOROUTINE], registers[REGISTER_SP]);
    if (top == NO_GO)
        return reach;

    // With cgo the system stack is the C thread's, whose bounds Go only estimates.
    __u64 thread = thread_pointer(task, false);
    bool has_cgo = thread && thread - g.m >= GO_M_HEAD_SIZE;
    if (has_cgo && g.stack_high - g.parked_sp > GO_THREAD_START_SIZE)
        copy->parked.system_sp = g.parked_sp;
    else if (!has_cgo && stack_holds(&g, registers[REGISTER_SP]))
        reach = plan_up_to(copy, g.stack_high);

    // Only a signal stack has a second part so far.
    if (top <= RUNS_SYSTEM || copy->parts[1].chunks) {
        if (copy->parts[1].chunks && !has_cgo)
            copy->parts[1] = top_of_go_stack(&g);
        if (!read_current(copy, is_other, &g))
            return reach;
        if (stack_holds(&g, registers[REGISTER_SP]))
            top = g.stack_high;
        else if (top != RUNS_SYSTEM)
            top = RUNS_ELSEWHERE;
    }
    if (top > RUNS_SYSTEM) {
        if (copy->parked.system_sp)
            plan_system_part(copy, task);
        return plan_up_to(copy, top);
    }
    copy->parked.sp = g.parked_sp;
    copy->parked.pc = g.parked_pc;
    // A signal or a call of the vdso leaves the goroutine without parking it.
    if (chunks_in_all(copy->parts) <= MAX_STACK_CHUNKS - GO_STACK_CHUNKS)
        copy->parts[2] = top == RUNS_SYSTEM && stack_holds(&g, g.parked_sp)
                             ? go_stack_part(g.parked_sp, g.stack_high)
                             : top_of_go_stack(&g);
    return reach;
}

// Apart, as reading another task takes more of the BPF stack than a sample of the current one has.
static __noinline enum stack_reach
plan_own_go_stack(struct stack_copy *copy, struct task_struct *task, enum stack_reach reach)
{
    return plan_go_stack(copy, task, reach, false);
}

static __noinline enum stack_reach
plan_other_go_stack(struct stack_copy *copy, struct task_struct *task, enum stack_reach reach)
{
    return plan_go_stack(copy, task, reach, true);
}
