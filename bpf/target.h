// Which tasks are sampled. This is decided before anything is copied.
#pragma once

#include "kernel_types.h"

#define MAX_PID_NAMESPACE_LEVEL 32
#define MAX_CGROUP_LEVEL 32

const volatile struct capture_config config SEC(".rodata.capture");

// A bit for each process. Every fork sets or clears the child's, so a reused PID starts afresh and
// nothing has to happen at exit.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, PID_LIMIT / 64);
    __type(key, __u32);
    __type(value, __u64);
} target_pids SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 2 * MAX_FILTERED_CGROUPS);
    __type(key, __u64);
    __type(value, __u32); // enum cgroup_verdict
} cgroup_verdicts SEC(".maps");

// By PID, the dismissal_key() of a process that profd has found not to be wanted. A collision costs
// samples that profd then leaves out.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SEEN_SLOTS);
    __type(key, __u32);
    __type(value, __u64);
} dismissals SEC(".maps");

// A thread's id in profd's PID namespace, or 0 if it is not visible there.
static __noinline __u32 visible_id(struct task_struct *task)
{
    if (!config.pid_namespace)
        return BPF_CORE_READ(task, pid);
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);
    for (__u32 level = 1; level <= deepest && level <= MAX_PID_NAMESPACE_LEVEL; level++) {
        struct upid *id = (void *)pid->numbers + level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(id, ns, ns.inum) == config.pid_namespace)
            return BPF_CORE_READ(id, nr);
    }
    return 0;
}

static __always_inline __u32 visible_pid(struct task_struct *task)
{
    return visible_id(BPF_CORE_READ(task, group_leader));
}

static __always_inline bool is_target_pid(__u32 pid)
{
    __u32 index = pid / 64;
    __u64 *word = bpf_map_lookup_elem(&target_pids, &index);
    return word && (*word >> pid % 64 & 1);
}

static __noinline bool in_target_cgroup(void)
{
    bool included = !config.only_included_cgroups;
    for (int level = 0; level < MAX_CGROUP_LEVEL; level++) {
        __u64 id = bpf_get_current_ancestor_cgroup_id(level);
        if (!id)
            break;
        __u32 *verdict = bpf_map_lookup_elem(&cgroup_verdicts, &id);
        if (verdict)
            included = *verdict == CGROUP_INCLUDED;
    }
    return included;
}

static __noinline bool is_dismissed(struct task_struct *task, __u32 pid)
{
    __u32 slot = pid % SEEN_SLOTS;
    const __u64 *key = bpf_map_lookup_elem(&dismissals, &slot);
    if (!key || !*key)
        return false;
    __u64 comm[TASK_NAME_SIZE / sizeof(__u64)];
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    bpf_core_read(comm, sizeof(comm), &leader->comm);
    return *key == dismissal_key(pid, BPF_CORE_READ(task, mm, start_stack),
                                 BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id), comm);
}

// The current task's process if it is to be sampled, else 0.
static __always_inline __u32 current_target(void)
{
    __u32 pid = config.pid_namespace ? visible_pid((void *)bpf_get_current_task())
                                     : bpf_get_current_pid_tgid() >> 32;
    if (!pid || (config.only_target_pids && !is_target_pid(pid)))
        return 0;
    if (config.has_dismissals && is_dismissed((void *)bpf_get_current_task(), pid))
        return 0;
    return !config.filter_cgroups || in_target_cgroup() ? pid : 0;
}

// The same for a task that is not the current one, which the cgroup helpers cannot be asked about.
static __always_inline __u32 target_of(struct task_struct *task)
{
    __u32 pid = visible_pid(task);
    if (!pid || (config.only_target_pids && !is_target_pid(pid)))
        return 0;
    if (config.has_dismissals && is_dismissed(task, pid))
        return 0;
    struct cgroup *cgroup = config.filter_cgroups ? BPF_CORE_READ(task, cgroups, dfl_cgrp) : NULL;
    for (int level = 0; cgroup && level < MAX_CGROUP_LEVEL; level++) {
        __u64 id = BPF_CORE_READ(cgroup, kn, id);
        __u32 *verdict = bpf_map_lookup_elem(&cgroup_verdicts, &id);
        if (verdict)
            return *verdict == CGROUP_INCLUDED ? pid : 0;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return config.only_included_cgroups ? 0 : pid;
}

SEC("raw_tp/sched_process_fork")
int follow_forks(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *parent = (void *)context->args[0], *child = (void *)context->args[1];
    if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
        return 0;
    __u32 pid = visible_id(child), index = pid / 64;
    __u64 *word = bpf_map_lookup_elem(&target_pids, &index);
    if (!pid || !word)
        return 0;
    if (config.follows_children && is_target_pid(visible_pid(parent)))
        __sync_fetch_and_or(word, 1ULL << pid % 64);
    else
        __sync_fetch_and_and(word, ~(1ULL << pid % 64));
    return 0;
}
