#pragma once

#include "kernel_types.h"

#define REGISTER_GOROUTINE 28
#define REGISTER_FP 29
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTER_MODE 33 // pstate

// From the thread pointer to where a Go program with cgo keeps its running goroutine, as a rule.
#define GOROUTINE_TLS_OFFSET 16

// Unless a program asks for more.
#define USER_ADDRESS_LIMIT (1ULL << 48)
#define PSTATE_LEVEL_MASK 0xf
#define PSTATE_32_BIT 0x10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};

struct task_struct___arch {
    struct thread_struct thread;
};
#pragma clang attribute pop

static __always_inline bool mode_is_user(__u64 mode)
{
    return !(mode & PSTATE_LEVEL_MASK);
}

static __always_inline bool mode_is_compat(__u64 mode)
{
    return mode & PSTATE_32_BIT;
}

static __always_inline __u64 thread_pointer(struct task_struct *task, bool compat)
{
    struct task_struct___arch *arch = (void *)task;
    return compat ? 0 : BPF_CORE_READ(arch, thread.uw.tp_value);
}
