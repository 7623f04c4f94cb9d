// A Go thread moves between a goroutine's stack, a system stack and a signal stack. The runtime's
// own records tell where they are; the offsets here hold from Go 1.18 on, on x86-64.
#pragma once

#include "stack_copy.h"

// What is copied of a goroutine's stack. A deeper one is followed by its frame pointers.
#define GO_STACK_CHUNKS 64
// Without cgo the thread pointer lies inside the thread's `m`, this near its start.
#define GO_M_HEAD_SIZE 256
// `m.curg` lies here from Go 1.25 on, and one word further before that.
#define GO_M_CURRENT_OFFSET 184

// The start of the runtime's `g`.
struct goroutine {
    __u64 stack_low, stack_high;
    __u64 unused[4]; // they serve as variables, since the BPF stack is short
    __u64 m;
    __u64 parked_sp, parked_pc;
};

// Most words are no pointers, and a read that fails is a page fault.
static __always_inline bool read_go_record(struct stack_copy *copy, bool is_other, void *out,
                                           __u32 size, __u64 address)
{
    return address % 8 == 0 && address >= 0x10000 && address < 1ULL << 47 &&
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

// The goroutine that the thread works for, while its stack pointer is elsewhere.
static __always_inline void plan_goroutine(struct stack_copy *copy, struct goroutine *g, __u64 m,
                                           bool is_parked, bool is_other)
{
    copy->parts[1].chunks = 0;
    if (!read_go_record(copy, is_other, g->unused, 2 * sizeof(__u64), m + GO_M_CURRENT_OFFSET))
        return;
    __u64 newer = g->unused[0], older = g->unused[1];
    if (!((read_go_record(copy, is_other, g, sizeof(*g), newer) && g->m == m) ||
          (read_go_record(copy, is_other, g, sizeof(*g), older) && g->m == m)) ||
        g->stack_low >= g->stack_high)
        return;
    __u64 from = g->stack_high - GO_STACK_CHUNKS * STACK_CHUNK_SIZE;
    if (is_parked && stack_holds(g, g->parked_sp)) {
        from = copy->parked[0] = g->parked_sp;
        copy->parked[1] = g->parked_pc;
    }
    copy->parts[1] = go_stack_part(stack_holds(g, from) ? from : g->stack_low, g->stack_high);
}

// Improves the plan if the thread runs Go, and returns whether it covers the top of the stack.
static __noinline bool plan_go_stack(struct stack_copy *copy, __u64 thread, __u64 sp,
                                     bool covers_top, bool is_other)
{
    struct goroutine g;
    if (!read_go_record(copy, is_other, g.unused, sizeof(__u64), thread - 8))
        return covers_top;
    __u64 running = g.unused[0], *system = &g.unused[0], *systems_m = &g.unused[1];
    if (!read_go_record(copy, is_other, &g, sizeof(g), running) || g.stack_low >= g.stack_high ||
        !read_go_record(copy, is_other, system, sizeof(*system), g.m) ||
        !read_go_record(copy, is_other, systems_m, sizeof(*systems_m),
                        *system + __builtin_offsetof(struct goroutine, m)) ||
        *systems_m != g.m)
        return covers_top;

    __u64 start = copy->parts[0].address;
    bool is_on_own_stack = stack_holds(&g, sp), has_cgo = thread - g.m >= GO_M_HEAD_SIZE;
    // With cgo the system stack is the C thread's, whose bounds Go only estimates.
    if (is_on_own_stack && (running != *system || !has_cgo)) {
        covers_top = g.stack_high - start < GO_STACK_CHUNKS * STACK_CHUNK_SIZE;
        copy->parts[0].chunks =
            covers_top ? chunks_between(start, g.stack_high + RED_ZONE_SIZE) : STACK_WINDOW_CHUNKS;
    } else if (!has_cgo) {
        copy->parts[0].chunks = STACK_WINDOW_CHUNKS / 4;
    }
    // Only a signal stack has a second part so far.
    bool is_elsewhere = running == *system || !is_on_own_stack || copy->parts[1].chunks;
    if (is_elsewhere && copy->parts[0].chunks <= MAX_STACK_CHUNKS - GO_STACK_CHUNKS)
        plan_goroutine(copy, &g, g.m, running == *system, is_other);
    return covers_top;
}
