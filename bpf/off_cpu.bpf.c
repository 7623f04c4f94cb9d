// Time off the CPU. A wait is captured as an open sample when it begins, and notes say when its
// thread is woken and when it runs again. A sweep over all threads finds the waits that were not.
#define CAPTURE_SECTION "tp_btf/sched_switch"
#include "open_waits.h"
#include "sleep_start.h"
#include "thread_clocks.h"
#include "throttling.h"

#define TASK_INTERRUPTIBLE 0x1
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400 // with it, a kernel thread waits for work

extern const void __sched_text_start __ksym __weak;
extern const void __sched_text_end __ksym __weak;

// A bit for each thread that a sweep last captured without heap frames.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PID_LIMIT / 64);
    __type(key, __u32);
    __type(value, __u64);
} bare_waits SEC(".maps");

struct off_cpu_shared shared;

static __always_inline __u64 *bare_word(__u32 thread)
{
    __u32 index = thread / 64;
    return bpf_map_lookup_elem(&bare_waits, &index);
}

// Not inlined, as capturing needs nearly all of the BPF stack.
static __noinline void send_end(struct task_struct *task, enum note_kind kind)
{
    __u64 cpu_time = kind == NOTE_LATE_END ? task->se.sum_exec_runtime : 0;
    struct sample_note note = {.time = bpf_ktime_get_ns() - cpu_time,
                               .id = task->pid,
                               .queue_time = queue_time_of(task),
                               .throttled_time = end_queueing(task),
                               .kind = kind};
    if (!send_filled_note(&note))
        shared.must_start_over = true;
}

static __noinline void send_wake_up(struct task_struct *task)
{
    send_filled_note(&(struct sample_note){.time = bpf_ktime_get_ns(),
                                           .id = task->pid,
                                           .kind = NOTE_RETAG,
                                           .tag = begin_queueing(task)});
}

static __always_inline void close_wait(struct task_struct *task, enum note_kind kind)
{
    __u32 thread = task->pid;
    __u64 *word = open_word(thread);
    if (!word || !(*word & open_bit(thread)))
        return;
    __sync_fetch_and_and(word, ~open_bit(thread));
    send_end(task, kind);
}

static __always_inline bool is_no_wait(unsigned int state)
{
    return state & TASK_DEAD || (state & TASK_NOLOAD && !(state & TASK_INTERRUPTIBLE));
}

static __always_inline void skip_wait(void)
{
    // All CPUs share this line, so it is written only to change it.
    if (!shared.has_skipped)
        shared.has_skipped = true;
}

static __always_inline void open_wait(void *context, struct task_struct *task, __u32 pid,
                                      __u64 count, enum wait_state state)
{
    __u32 thread = task->pid;
    __u64 now = bpf_ktime_get_ns(), *word = open_word(thread);
    struct sample_weight weight = {.values = {count},
                                   .tag = state,
                                   .open_id = thread,
                                   .open_weight = count,
                                   .open_cpu_time = task->se.sum_exec_runtime,
                                   .open_queue_time = queue_time_of(task)};
    if (!shared.scheduler.end) {
        shared.scheduler.start = (__u64)&__sched_text_start;
        shared.scheduler.end = (__u64)&__sched_text_end;
    }
    compare_clocks(task, now);
    hide_from_verifier(&weight, sizeof(weight));
    if (word && capture_sample(context, pid, now, true, &weight))
        __sync_fetch_and_or(word, open_bit(thread));
    else
        skip_wait();
    count_run_time(now);
}

static __always_inline __u64 user_stack_pointer(void)
{
    return ((const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf()))[REGISTER_SP];
}

// This runs for every context switch on the host, so one that is not kept reads no clock.
SEC(CAPTURE_SECTION)
int switch_tasks(const __u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    unsigned int state = (bool)arguments[0] ? 0 : arguments[3];
    __u32 thread = previous->pid;
    close_wait(next, NOTE_END);
    if (!thread)
        return 0;
    // The kernel may not have run this program when the thread got the CPU, or a sweep may have
    // mistaken it for one that still waits.
    close_wait(previous, NOTE_LATE_END);
    struct thinning_state *own = own_thinning();
    if (!own || is_no_wait(state))
        return 0;

    // The stack pointer tells most of a thread's waiting places apart. Throttling is rare and long,
    // so it must not be thinned along with preemption.
    __u64 place = state ? user_stack_pointer() : is_throttled(previous) ? PID_LIMIT : 0;
    struct thinned wait = thin_by_kind(own, place + thread);
    __u32 pid = wait.weight ? current_target() : 0;
    if (wait.weight && !pid)
        return 0;
    __u64 count = thin_overall(own, wait);
    if (count)
        open_wait((void *)arguments, previous, pid, count,
                  state ? WAIT_SLEEPING : begin_queueing(previous));
    else
        skip_wait();
    return 0;
}

SEC("tp_btf/sched_wakeup")
int wake_task(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    if (has_open_wait(task->pid))
        send_wake_up(task);
    return 0;
}

// The field's size differs between kernels.
static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

// No ring is drained during a sweep, and a process can make each of its threads take 10 ms.
#define MAX_SWEEP_HEAP_NS (50 * 1000 * 1000)

static __always_inline bool wants_renewal(__u32 thread)
{
    __u64 *word = shared.is_renewing ? bare_word(thread) : NULL;
    return word && *word & open_bit(thread);
}

static __always_inline void set_bare(__u32 thread, bool is_bare)
{
    __u64 *word = bare_word(thread);
    if (word)
        *word = is_bare ? *word | open_bit(thread) : *word & ~open_bit(thread);
}

// 0 if it counts from now.
static __noinline __u64 start_of_found_wait(struct task_struct *task)
{
    if (shared.is_first_sweep)
        return shared.started_at;
    __u64 start = task->__state ? sleep_start_of(task) : 0;
    if (start > bpf_ktime_get_ns())
        return 0;
    return start && start < shared.started_at ? shared.started_at : start;
}

static __always_inline void sweep_task(struct task_struct *task, enum heap_kind kind)
{
    __u32 thread = task->pid;
    __u64 *word = open_word(thread), switches = task->nvcsw + task->nivcsw;
    unsigned int state = task->__state;
    if (!word || is_on_cpu(task) || is_no_wait(state))
        return;
    bool is_open = *word & open_bit(thread) && !shared.is_starting_over;
    __u32 pid = !is_open || wants_renewal(thread) ? target_of(task) : 0;
    if (!pid)
        return;
    const struct heap_plan *plan =
        !shared.leaves_heaps_out && may_have_plan(task) ? find_plan(task, pid) : NULL;
    __u32 its_kind = plan ? plan->kind : HEAP_NONE;
    if (its_kind != kind) {
        shared.kinds_left |= 1U << its_kind % 32;
        return;
    }
    if (is_open && kind == HEAP_NONE)
        return;
    bool is_late = kind != HEAP_NONE && shared.heap_time > MAX_SWEEP_HEAP_NS;
    if (is_late || ring_is_crowded(4)) {
        shared.is_out_of_time |= is_late;
        shared.is_sweep_cut_short |= !is_late;
        // If this sweep starts over, the next must not take the cancelled wait for an open one.
        if (!is_open)
            __sync_fetch_and_and(word, ~open_bit(thread));
        return;
    }
    if (is_open)
        close_wait(task, NOTE_END);
    set_bare(thread, kind == HEAP_NONE);
    __u64 since = is_open ? 0 : start_of_found_wait(task);
    struct sample_weight weight = {.values = {!is_open && shared.is_first_sweep},
                                   .tag = state ? WAIT_SLEEPING : begin_queueing(task),
                                   .open_id = thread,
                                   .open_weight = 1,
                                   .open_since = since,
                                   .open_cpu_time = task->se.sum_exec_runtime,
                                   .open_queue_time = queue_time_of(task)};
    hide_from_verifier(&weight, sizeof(weight));
    if (kind != HEAP_NONE)
        shared.heap_time -= bpf_ktime_get_ns();
    // The sample goes into the ring before the bit lets any note about it follow.
    bool is_kept = capture_other_task(task, pid, &weight, plan, kind);
    if (kind != HEAP_NONE)
        shared.heap_time += bpf_ktime_get_ns();
    if (!is_kept)
        return;
    __sync_fetch_and_or(word, open_bit(thread));
    // If the thread has run meanwhile, the copy of its stack may be torn.
    if (is_on_cpu(task) ||
        *(volatile unsigned long *)&task->nvcsw + *(volatile unsigned long *)&task->nivcsw !=
            switches) {
        if (!send_note(NOTE_CANCEL, thread, 0))
            shared.must_start_over = true;
        __sync_fetch_and_and(word, ~open_bit(thread));
        skip_wait();
    } else if (state && !*(volatile unsigned int *)&task->__state) {
        send_wake_up(task);
    }
}

SEC("iter.s/task")
int sweep_tasks(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!shared.has_sweep_begun) {
        shared.has_sweep_begun = true;
        enum note_kind kind = scheduler_clock_offset ? NOTE_ALWAYS_CERTAIN : NOTE_CERTAIN;
        if (!send_note(shared.is_starting_over ? NOTE_CANCEL_ALL : kind, 0, bpf_ktime_get_ns()))
            shared.must_start_over = true;
    }
    if (task)
        sweep_task(task, HEAP_NONE);
    return 0;
}

// These follow, for the threads that it has left.
#define DEFINE_SWEEP(kind, name)                                                                   \
    SEC("iter.s/task")                                                                             \
    int sweep_##name(struct bpf_iter__task *context)                                               \
    {                                                                                              \
        struct task_struct *task = context->task;                                                  \
        if (task)                                                                                  \
            sweep_task(task, kind);                                                                \
        return 0;                                                                                  \
    }
HEAP_WALKERS(DEFINE_SWEEP)
