// The few kernel fields that the programs read. libbpf finds their real offsets at load time.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "sample_record.h"

#define PF_EXITING 0x00000004
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000

// The system calls that take memory away or move it.
enum memory_call {
    CALL_OTHER,
    CALL_BRK,
    CALL_MADVISE,
    CALL_MMAP,
    CALL_MREMAP,
    CALL_MUNMAP,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct mnt_namespace {
    struct ns_common ns;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct seqcount {
    unsigned int sequence;
};

struct mm_struct {
    unsigned long start_code, end_code, start_data, end_data, brk;
    unsigned long start_stack, arg_start, env_end;
    unsigned long exec_vm;
    struct file *exe_file;
    struct seqcount mm_lock_seq;
    struct seqcount write_protect_seq; // 0 until it has been copied by fork
};

struct mm_struct___6_4 {
    int mm_lock_seq;
};

struct file_system_type {
    const char *name;
};

struct super_block {
    struct file_system_type *s_type;
    unsigned long s_magic;
    __u32 s_dev;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    __u64 i_ctime_sec;
    __u32 i_ctime_nsec;
};

struct timespec64 {
    __u64 tv_sec, tv_nsec;
};

struct inode___6_1 {
    struct timespec64 i_ctime;
};

struct inode___6_6 {
    struct timespec64 __i_ctime;
};

struct file {
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
    struct file *vm_file;
    struct mm_struct *vm_mm;
    const struct vm_operations_struct *vm_ops;
    unsigned long vm_flags, vm_pgoff;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct rq {
    __u64 clock, clock_task, clock_pelt;
    unsigned long lost_idle_time;
};

struct cfs_rq {
    struct rq *rq;
    int throttle_count;
    __u64 throttled_clock_self, throttled_clock_self_time;
    __u64 throttled_clock_pelt, throttled_clock_pelt_time;
};

struct sched_entity {
    __u64 exec_start, sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    unsigned long long run_delay, last_queued;
};

typedef struct {
    int counter;
} atomic_t;

struct signal_struct {
    atomic_t live;
    struct mm_struct *oom_mm;
};

struct task_struct {
    unsigned int __state;
    void *stack;
    int on_cpu;
    struct sched_entity se;
    struct sched_info sched_info;
    unsigned long nvcsw, nivcsw;
    __u64 start_time, self_exec_id;
    struct css_set *cgroups;
    unsigned int flags;
    int pid;
    int tgid;
    unsigned int in_execve : 1;
    struct mm_struct *mm;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    struct completion *vfork_done;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    char comm[TASK_NAME_SIZE];
};

struct hw_perf_event {
    __u64 sample_period, interrupts;
};

struct perf_event {
    struct hw_perf_event hw;
};

// What the context of a perf_event program really is.
struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop
