#pragma once

#include "kernel_types.h"

#define REGISTER_GOROUTINE 1 // r14
#define REGISTER_FP 4
#define REGISTER_SYSTEM_CALL 15 // orig_ax
#define REGISTER_PC 16
#define REGISTER_CS 17
#define REGISTER_SP 19
// The register that tells user mode from kernel mode.
#define REGISTER_MODE REGISTER_CS
// In the context of a perf_event program, the word after the registers.
#define CONTEXT_PERIOD 21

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

// Its number, or -1 outside of one.
static __always_inline int system_call_of(const __u64 *registers)
{
    return registers[REGISTER_SYSTEM_CALL];
}

static __always_inline enum memory_call memory_call_of(const __u64 *registers)
{
    bool compat = mode_is_compat(*(const __u16 *)&registers[REGISTER_MODE]);
    switch (system_call_of(registers) * 2 + compat) {
    case 9 * 2:
    case 192 * 2 + 1:
        return CALL_MMAP;
    case 11 * 2:
    case 91 * 2 + 1:
        return CALL_MUNMAP;
    case 12 * 2:
    case 45 * 2 + 1:
        return CALL_BRK;
    case 25 * 2:
    case 163 * 2 + 1:
        return CALL_MREMAP;
    case 28 * 2:
    case 219 * 2 + 1:
        return CALL_MADVISE;
    default:
        return CALL_OTHER;
    }
}

// The first four, also when the call has ended: rdi, rsi, rdx and r10, or ebx, ecx, edx and esi.
static __always_inline void read_call_arguments(const __u64 *registers, __u64 out[4])
{
    __u64 all[REGISTER_SYSTEM_CALL];
    bpf_probe_read_kernel(all, sizeof(all), registers);
    bool compat = mode_is_compat(*(const __u16 *)&registers[REGISTER_MODE]);
    out[0] = compat ? (__u32)all[5] : all[14];
    out[1] = compat ? (__u32)all[11] : all[13];
    out[2] = compat ? (__u32)all[12] : all[12];
    out[3] = compat ? (__u32)all[13] : all[7];
}
