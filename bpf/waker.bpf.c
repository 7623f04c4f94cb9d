// Captures whoever wakes a thread whose wait is an open sample.
#define CAPTURE_SECTION "tp_btf/sched_waking"
#include "open_waits.h"
#include "stackless.h"
#include "thinning.h"

// Each is 0 if this kernel has no such code, or hides its address.
extern const void try_to_wake_up __ksym __weak;
#ifdef __TARGET_ARCH_arm64
extern const void el1h_64_irq __ksym __weak, el1h_64_error __ksym __weak;
extern const void el0t_64_irq __ksym __weak, el0t_64_error __ksym __weak;
#else
extern const void __irqentry_text_start __ksym __weak, __irqentry_text_end __ksym __weak;
extern const void asm_exc_page_fault __ksym __weak, asm_fred_entrypoint_kernel __ksym __weak;
#define PAGE_FAULT_STUB_SIZE 0x30
#define FRED_STUB_SIZE 0x100
#endif
// More than it takes, and less than the distance to the tracing code in its file.
#define WAKE_UP_CODE_SIZE 0x1000

struct waker_landmarks landmarks;

static __noinline void find_landmarks(void)
{
    struct code_range *entries = landmarks.interrupt_entries;
#ifdef __TARGET_ARCH_arm64
    entries[0] = (struct code_range){(__u64)&el1h_64_irq, (__u64)&el1h_64_error};
    entries[1] = (struct code_range){(__u64)&el0t_64_irq, (__u64)&el0t_64_error};
#else
    // A page fault enters among the interrupts, but is the task's own doing.
    __u64 fault = (__u64)&asm_exc_page_fault, fred = (__u64)&asm_fred_entrypoint_kernel;
    entries[0] = (struct code_range){(__u64)&__irqentry_text_start, fault};
    entries[1] = (struct code_range){fault + PAGE_FAULT_STUB_SIZE, (__u64)&__irqentry_text_end};
    entries[2] = (struct code_range){fred, fred + FRED_STUB_SIZE};
#endif
    __u64 start = (__u64)&try_to_wake_up;
    landmarks.wake_up = (struct code_range){start, start + WAKE_UP_CODE_SIZE};
}

// Outside of a system call, the task has been interrupted or has faulted. Within one, userspace
// finds interrupts by their frames, and where it cannot, they are told by the stack that they run
// on.
static __noinline bool may_be_own_doing(const void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 *registers = (void *)bpf_task_pt_regs(task);
    if (task->flags & PF_KTHREAD || system_call_of(registers) < 0)
        return false;
    __u64 places[] = {(__u64)context, (__u64)registers};
    hide_from_verifier(places, sizeof(places));
    return landmarks.wake_up.start ||
           (places[0] >= (__u64)BPF_CORE_READ(task, stack) && places[0] < places[1]);
}

// Of a task that is no target, only the name and the kernel's frames are taken.
static __noinline void capture_outsider(void *context, __u32 woken)
{
    const __u32 size = MAX_KERNEL_FRAMES * sizeof(__u64);
    struct task_struct *task = bpf_get_current_task_btf();
    struct sample_record *record = reserve_stackless(size);
    if (!record)
        return;
    record->flags = SAMPLE_IN_KERNEL;
    record->weight.tag = TAG_OF_WAKER;
    record->weight.open_id = woken;
    if (task->flags & PF_KTHREAD || visible_pid(task))
        copy_task_name(record->comm, task->group_leader);
    long used = bpf_get_stack(context, record + 1, size, 0);
    record->kernel_depth = used > 0 ? used / sizeof(__u64) : 0;
    bpf_ringbuf_submit(record, wake_flag(record));
}

// This runs for every wake-up on the host, in the waker's own context.
SEC(CAPTURE_SECTION)
int capture_waker(const __u64 *arguments)
{
    __u32 woken = ((struct task_struct *)arguments[0])->pid;
    if (!has_open_wait(woken))
        return 0;
    // Wakers give way first: all threads of a process are woken at once when it exits.
    if (ring_is_crowded(4)) {
        count_lost(1);
        return 0;
    }
    if (!landmarks.wake_up.end)
        find_landmarks();
    __u64 now = bpf_ktime_get_ns();
    __u32 pid = may_be_own_doing(arguments) ? current_target() : 0;
    struct sample_weight weight = {.tag = TAG_OF_WAKER, .open_id = woken};
    hide_from_verifier(&weight, sizeof(weight));
    if (pid)
        capture_sample((void *)arguments, pid, now, true, &weight);
    else
        capture_outsider((void *)arguments, woken);
    count_run_time(now);
    return 0;
}
