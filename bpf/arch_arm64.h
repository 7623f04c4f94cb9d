#pragma once

#include "kernel_types.h"

#define REGISTER_GOROUTINE 28
#define REGISTER_FP 29
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTER_MODE 33           // pstate
#define REGISTER_FIRST_ARGUMENT 34 // orig_x0
#define REGISTER_SYSTEM_CALL 35
// In the context of a perf_event program, the word after the registers.
#define CONTEXT_PERIOD 34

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

// Its number, or -1 outside of one.
static __always_inline int system_call_of(const __u64 *registers)
{
    return *(const int *)&registers[REGISTER_SYSTEM_CALL];
}

static __always_inline enum memory_call memory_call_of(const __u64 *registers)
{
    switch (mode_is_compat(registers[REGISTER_MODE]) ? -1 : system_call_of(registers)) {
    case 214:
        return CALL_BRK;
    case 215:
        return CALL_MUNMAP;
    case 216:
        return CALL_MREMAP;
    case 222:
        return CALL_MMAP;
    case 233:
        return CALL_MADVISE;
    default:
        return CALL_OTHER;
    }
}

// The first four, also when the call has ended. An address may have a tag in its top byte.
static __always_inline void read_call_arguments(const __u64 *registers, __u64 out[4])
{
    bpf_probe_read_kernel(out, 4 * sizeof(*out), registers);
    out[0] = registers[REGISTER_FIRST_ARGUMENT] << 8 >> 8;
}
