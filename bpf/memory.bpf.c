// Anonymous memory. Pages are sampled as the kernel gives them to a process, notes say which
// addresses have gone or moved, and a survey of all processes gives their totals. A sample stays
// with its address, so swapping, compaction and khugepaged change nothing.
#define CAPTURE_SECTION "tp_btf/mm_page_alloc"
#include "memory_notes.h"
#include "page_fault.h"

#define PF_MEMALLOC 0x800
#define MAP_FIXED 0x10
#define MAP_LOCKED 0x2000
#define MAP_POPULATE 0x8000
#define MADV_DONTNEED 4
#define MADV_DONTNEED_LOCKED 24
#define ENOMEM 12
#define MAX_ERRNO 4095

// A record is too large for the BPF stack. One survey runs at a time.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct sample_record);
} survey_records SEC(".maps");

// Winds a countdown that has run out up again, and returns how many strides have passed. Their
// length varies, so that they meet no pattern in a program's work.
static __always_inline __u64 pass_strides(__s64 *countdown)
{
    __u64 strides = 1 + (__u64) - *countdown / memory.stride;
    *countdown += (strides - 1) * memory.stride + memory.stride / 2 +
                  bpf_get_prandom_u32() % (memory.stride / 2 * 2 + 1);
    return strides;
}

// The weight of a sample here, or 0. Not static, so that the verifier checks it once.
__u64 weigh_pages(__u32 pid);
__noinline __u64 weigh_pages(__u32 pid)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thinning_state *own = own_thinning();
    // The stack pointer tells most callers apart, so one that churns does not thin one that leaks.
    __u64 sp = ((const __u64 *)bpf_task_pt_regs(task))[REGISTER_SP];
    // Reclaim allocates for its own ends, and the child of vfork() fills its parent's memory.
    if (!own || !sp || task->flags & (PF_KTHREAD | PF_EXITING | PF_MEMALLOC) || is_in_exec(task) ||
        BPF_CORE_READ(task, vfork_done))
        return 0;
    return thin_overall(own, thin_by_kind(own, sp + pid));
}

static __noinline void place_holding(struct holding *held, __u64 address, __u32 order)
{
    struct task_struct *task = bpf_get_current_task_btf();
    held->span = 1ULL << (order + memory.page_shift) % 64;
    held->address = (address & -held->span) + (bpf_get_prandom_u32() & (held->span - 1));
    held->heap_end = task->mm->brk;
    held->space = space_of(task, 0);
    // A parent copies its pages again after each fork, and their samples would pile up. A huge page
    // is split for that, so a whole one replaces the huge page of zeros.
    bool is_recopied = address & ADDRESS_IS_COPY && !order && task->mm->write_protect_seq.sequence;
    if (is_recopied || is_blind_at(held->space, held->address))
        held->space = 0;
}

// This runs for every allocation on the host, so one that is not sampled costs only a subtraction.
SEC(CAPTURE_SECTION)
int give_pages(const __u64 *arguments)
{
    __u32 key = 0, order = arguments[1] % 32, gfp = arguments[2];
    if (!(gfp & GFP_MOVABLE) || !arguments[0])
        return 0;
    __s64 *countdown = bpf_map_lookup_elem(&countdowns, &key);
    if (!countdown || (*countdown -= 1ULL << order) > 0)
        return 0;

    __u64 now = bpf_ktime_get_ns(), pages = pass_strides(countdown) * memory.stride;
    __u32 pid = current_target();
    struct sample_weight weight = {
        .values = {pid ? pages * weigh_pages(pid) << memory.page_shift : 0}};
    __u64 address = weight.values[0] ? find_faulting_address(address_of(arguments), gfp) : 0;
    if (address) {
        place_holding(&weight.held, address, order);
        hide_from_verifier(&weight, sizeof(weight));
        capture_sample((void *)arguments, pid, now, false, &weight);
    }
    count_run_time(now);
    return 0;
}

static __always_inline __u64 whole_pages(__u64 size)
{
    return (size + (1ULL << memory.page_shift) - 1) >> memory.page_shift << memory.page_shift;
}

static __always_inline void note_remap(struct memory_note *note, __u64 new_size, __u64 new_address)
{
    __u64 address = note->address, size = note->size;
    if (new_size < size) {
        note->address += new_size;
        note->size -= new_size;
        note_change(note);
    }
    if (new_address == address)
        return;
    *note = (struct memory_note){.space = note->space,
                                 .news = MEMORY_MOVED,
                                 .address = address,
                                 .size = new_size < size ? new_size : size,
                                 .new_address = new_address};
    note_change(note);
}

// This runs for every system call on the host. No other tracepoint has these addresses.
SEC("tp_btf/sys_exit")
int take_pages(const __u64 *arguments)
{
    const __u64 *registers = (void *)arguments[0];
    enum memory_call call = memory_call_of(registers);
    if (call == CALL_OTHER)
        return 0;
    __u64 given[4], result = arguments[1];
    read_call_arguments(registers, given);
    if (result >= (__u64)-MAX_ERRNO && (call != CALL_MADVISE || result != (__u64)-ENOMEM))
        return 0;
    if (call == CALL_MADVISE && given[2] != MADV_DONTNEED && given[2] != MADV_DONTNEED_LOCKED)
        return 0;
    // A mapping that is filled at once may have samples already.
    if (call == CALL_MMAP && (given[3] & (MAP_FIXED | MAP_POPULATE | MAP_LOCKED)) != MAP_FIXED)
        return 0;
    if (!current_target())
        return 0;
    struct memory_note note = {.space = space_of(bpf_get_current_task_btf(), 0),
                               .news = call == CALL_BRK ? MEMORY_TRIMMED : MEMORY_FREED,
                               .address = call == CALL_BRK ? whole_pages(result) : given[0],
                               .size = call == CALL_BRK ? LARGE_HEAP : whole_pages(given[1])};
    if (call == CALL_MREMAP)
        note_remap(&note, whole_pages(given[2]), result);
    else
        note_change(&note);
    return 0;
}

static __always_inline enum memory_origin origin_of(struct task_struct *task)
{
    struct task_struct *leader = task->group_leader;
    if (leader->start_time < config.started_at && !memory.is_for_command)
        return ORIGIN_EARLIER;
    return leader->flags & PF_FORKNOEXEC ? ORIGIN_PARENT : ORIGIN_UNSAMPLED;
}

SEC("tp_btf/sched_process_exec")
int end_by_exec(const __u64 *arguments)
{
    struct memory_note note = {.space = space_of((void *)arguments[0], 1), .news = MEMORY_REPLACED};
    if (current_target())
        send_memory_note(&note);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int end_by_exit(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    __u32 pid = task->signal->live.counter ? 0 : current_target();
    if (!pid)
        return 0;
    struct memory_note note = {.pid = pid,
                               .space = space_of(task, 0),
                               .news = task->signal->oom_mm ? MEMORY_OOM_KILLED : MEMORY_EXITED,
                               .origin = origin_of(task)};
    // Before Linux 6.16, the memory is gone by now.
    if (task->mm && (note.news == MEMORY_OOM_KILLED || memory.wants_end_sums))
        note.size = held_bytes(task->mm);
    if (take_loss_of_notes(note.space))
        send_memory_note(
            &(struct memory_note){.space = note.space, .news = MEMORY_FREED, .size = WHOLE_SPACE});
    send_memory_note(&note);
    return 0;
}

// One thread speaks for a process: the first, or any other once that has ended.
static __always_inline bool speaks_for_process(struct task_struct *task)
{
    return task->mm && !(task->flags & PF_KTHREAD) && !task->vfork_done && !is_in_exec(task) &&
           (task->pid == task->tgid || !task->group_leader->mm);
}

// Puts a record without a stack into the ring for each process, and writes a byte for it, by which
// its reader knows when to empty the ring.
SEC("iter.s/task")
int survey_processes(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    __u32 key = 0, pid = task && speaks_for_process(task) ? target_of(task) : 0;
    struct sample_record *record = bpf_map_lookup_elem(&survey_records, &key);
    if (!task || !pid || !record)
        return 0;
    record->time = bpf_ktime_get_ns();
    record->source = config.source;
    record->pid = pid;
    record->flags = SAMPLE_HAS_USER | SAMPLE_IS_LEVEL;
    struct memory_level *level = &record->weight.level;
    level->space = space_of(task, 0);
    level->bytes = held_bytes(task->mm);
    level->origin = origin_of(task);
    level->has_lost_notes = take_loss_of_notes(level->space);
    if (config.copies_stack_end)
        record->flags |= copy_stack_end(record, &(struct stack_copy){.other = task}, task, true);
    describe_task(record, task, true);
    if (bpf_ringbuf_output(&samples, record, sizeof(*record), BPF_RB_NO_WAKEUP) != 0)
        count_lost(1);
    bpf_seq_write(context->meta->seq, &key, 1);
    return 0;
}
