// When profd is woken. It drains in batches, but at once for a process that may run a file which it
// has not seen, while that file can still be opened.
#pragma once

#include "ring.h"

// While profd is catching up, more wake-ups would only add interrupts.
#define MIN_WAKE_INTERVAL_NS 2000000
// The first sample after a library was mapped may be in the loader, and not yet in the library.
#define LOOKS_AT_NEW_CODE 2
// A JIT compiler changes the amount of code all the time.
#define MAX_CODE_CHANGES 32

// By PID. A collision costs one early wake-up.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SEEN_SLOTS);
    __type(key, __u32);
    __type(value, struct seen_process);
} seen_programs SEC(".maps");

// By the key of a program. Only userspace writes here.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, FAMILIAR_SLOTS);
    __type(key, __u32);
    __type(value, struct familiar_program);
} familiar_programs SEC(".maps");

__u64 last_wake;

static __always_inline __u64 change_time_of(struct inode *inode)
{
    struct inode___6_1 *old = (void *)inode;
    struct inode___6_6 *hidden = (void *)inode;
    if (bpf_core_field_exists(old->i_ctime))
        return BPF_CORE_READ(old, i_ctime.tv_sec) << 30 | BPF_CORE_READ(old, i_ctime.tv_nsec);
    if (bpf_core_field_exists(hidden->__i_ctime))
        return BPF_CORE_READ(hidden, __i_ctime.tv_sec) << 30 |
               BPF_CORE_READ(hidden, __i_ctime.tv_nsec);
    // The highest bit of the nanoseconds is a flag.
    return BPF_CORE_READ(inode, i_ctime_sec) << 30 |
           (BPF_CORE_READ(inode, i_ctime_nsec) & ((1 << 30) - 1));
}

// Tells one version of a file from the next, and from all other files.
static __always_inline __u64 file_key(struct file *file)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    return mix(mix(BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_sb, s_dev)),
               change_time_of(inode));
}

// The same for processes that run one executable with as much library code, in the same cgroups and
// mounts. The libraries themselves cannot be listed without the lock on the mappings. Never 0.
static __noinline __u64 program_key(struct task_struct *task, __u64 cgroup_elder)
{
    struct mm_struct *memory = BPF_CORE_READ(task, mm);
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    __u64 key = mix(file_key(BPF_CORE_READ(memory, exe_file)), BPF_CORE_READ(memory, exec_vm));
    key = mix(key, cgroup_elder);
    key = mix(key, BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id));
    key = mix(key, BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum));
    // Unless the sideband has seen the exec, the mappings may have to be read from /proc.
    if (BPF_CORE_READ(leader, flags) & PF_FORKNOEXEC ||
        BPF_CORE_READ(leader, start_time) < config.started_at)
        key = mix(key, BPF_CORE_READ(memory, start_stack));
    return key | 1;
}

// Whether this is the process's first sample, or one of the first since it has mapped more code.
static __always_inline bool has_new_code(const struct sample_record *record, __u16 code_pages)
{
    __u32 slot = record->pid % SEEN_SLOTS;
    __u32 process = record->pid ^ record->start_stack;
    struct seen_process *seen = bpf_map_lookup_elem(&seen_programs, &slot);
    if (!seen)
        return false;
    if (seen->process != process) {
        *seen = (struct seen_process){.process = process, .code_pages = code_pages};
        return true;
    }
    if (seen->code_pages != code_pages && seen->code_changes < MAX_CODE_CHANGES) {
        seen->code_pages = code_pages;
        seen->code_changes++;
        seen->looks = LOOKS_AT_NEW_CODE;
    }
    if (!seen->looks)
        return false;
    seen->looks--;
    return true;
}

static __always_inline bool is_familiar(__u64 key, __u64 now)
{
    __u32 slot = familiar_slot(key);
    const struct familiar_program *program = bpf_map_lookup_elem(&familiar_programs, &slot);
    return program && program->key == key && now < program->until;
}

static __always_inline __u64 wake_flag(const struct sample_record *record)
{
    __u64 now = record->time;
    bool is_on_trial = record->flags & SAMPLE_ON_TRIAL;
    if ((!record->program || is_familiar(record->program, now)) &&
        ((!is_on_trial && ring_bytes_used() < config.wake_threshold) ||
         now - last_wake < MIN_WAKE_INTERVAL_NS))
        return BPF_RB_NO_WAKEUP;
    last_wake = now;
    return BPF_RB_FORCE_WAKEUP;
}

static __noinline void submit_record(struct bpf_dynptr *reserved)
{
    const struct sample_record *record = bpf_dynptr_data(reserved, 0, sizeof(*record));
    bpf_ringbuf_submit_dynptr(reserved, record ? wake_flag(record) : BPF_RB_NO_WAKEUP);
}
