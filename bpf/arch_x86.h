#pragma once

#include "kernel_types.h"

#define REGISTER_GOROUTINE 1 // r14
#define REGISTER_FP 4
#define REGISTER_PC 16
#define REGISTER_CS 17
#define REGISTER_SP 19
// The register that tells user mode from kernel mode.
#define REGISTER_MODE REGISTER_CS

// From the thread pointer to where a Go program keeps its running goroutine, as a rule.
#define GOROUTINE_TLS_OFFSET (-8)

// Unless a program asks for more.
#define USER_ADDRESS_LIMIT (1ULL << 47)
#define USER32_CODE_SEGMENT 0x23

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct desc_struct {
    __u16 base0;
};

struct thread_struct {
    struct desc_struct tls_array[3];
    unsigned long fsbase;
};

struct task_struct___arch {
    struct thread_struct thread;
};
#pragma clang attribute pop

static __always_inline bool mode_is_user(__u64 mode)
{
    return mode & 3;
}

static __always_inline bool mode_is_compat(__u64 mode)
{
    return (__u16)mode == USER32_CODE_SEGMENT;
}

static __always_inline __u64 thread_pointer(struct task_struct *task, bool compat)
{
    struct task_struct___arch *arch = (void *)task;
    if (!compat)
        return arch->thread.fsbase;
    // i386 keeps it as the base of a segment descriptor.
    __u64 descriptor = 0;
    bpf_core_read(&descriptor, sizeof(descriptor), &arch->thread.tls_array);
    return (descriptor >> 16 & 0xffffff) | (descriptor >> 56 << 24);
}
