// Which page fault, if any, the current task is allocating memory for. The tracepoint of an
// allocation does not say, but the kernel keeps a `struct vm_fault` on its stack meanwhile.
#pragma once

#include "arch.h"
#include "resident.h"

#define GFP_MOVABLE 0x8
#define GFP_ZERO 0x100
#define GFP_NOWARN 0x2000
#define GFP_NOMEMALLOC 0x80000
#define VM_SHARED 0x8
#define FAULT_FLAG_WRITE 0x1
#define PTE_PRESENT 0x1
// In a page's address: it is a copy of one that was there, other than the page of zeros.
#define ADDRESS_IS_COPY 0x1

// The calls from a fault to the allocator take a quarter of this.
#define SEARCHED_WORDS 512

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
typedef struct {
    unsigned long pte;
} pte_t;

enum fault_flag {
    FAULT_FLAG_NONE,
};

struct vm_fault {
    struct vm_area_struct *vma;
    unsigned long pgoff, address;
    enum fault_flag flags;
    pte_t orig_pte;
};
#pragma clang attribute pop

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64[SEARCHED_WORDS + 1]);
} kernel_stack_copies SEC(".maps");

struct fault_search {
    const __u64 *words;
    __u64 base; // their address on the kernel's stack
    struct vm_fault *found;
    __u32 count;
    bool in_system_call;
};

static __always_inline __u64 entry_before(struct vm_fault *fault)
{
    __u64 entry = 0;
    bpf_core_read(&entry, sizeof(entry), &fault->orig_pte);
    return entry;
}

// The stack also holds the remains of earlier faults. Under a fault of user code, those lie deeper
// than the real one. In a system call they may lie anywhere, but their pages are there by now.
static long try_word(__u32 step, struct fault_search *search)
{
    __u32 index = (search->in_system_call ? step : search->count - 1 - step) % SEARCHED_WORDS;
    // The address is followed by itself before rounding.
    __u64 address = search->words[index];
    if (!address || address != search->words[index + 1] >> memory.page_shift << memory.page_shift)
        return 0;
    struct vm_fault *fault = (void *)(search->base + index * sizeof(__u64) -
                                      bpf_core_field_offset(struct vm_fault, address));
    struct vm_area_struct *area = BPF_CORE_READ(fault, vma);
    __u64 page = (address - BPF_CORE_READ(area, vm_start)) >> memory.page_shift;
    if (BPF_CORE_READ(area, vm_mm) !=
            BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm) ||
        BPF_CORE_READ(fault, pgoff) != BPF_CORE_READ(area, vm_pgoff) + page ||
        (search->in_system_call && bpf_probe_read_user(&page, 1, (void *)address) == 0))
        return 0;
    search->found = fault;
    return 1;
}

// Whether the pages are new anonymous memory: a first touch, or a copy on write. They may also be a
// file's, or take the place of some that were swapped out or lie on another node.
static __always_inline bool is_growth(struct vm_fault *fault, __u32 gfp)
{
    struct vm_area_struct *area = BPF_CORE_READ(fault, vma);
    __u64 entry = entry_before(fault);
    if (entry && !(entry & PTE_PRESENT))
        return false;
    return !BPF_CORE_READ(area, vm_ops) ||
           (BPF_CORE_READ(fault, flags) & FAULT_FLAG_WRITE &&
            !(BPF_CORE_READ(area, vm_flags) & VM_SHARED) && !(gfp & GFP_NOWARN));
}

// The address that an allocation gives anonymous memory to, or 0. `base` is a place on the kernel's
// stack below the allocator. Not static, so that the verifier checks it once.
__u64 find_faulting_address(__u64 base, __u32 gfp);
__noinline __u64 find_faulting_address(__u64 base, __u32 gfp)
{
    const __u64 *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u32 key = 0;
    __u64 *words = bpf_map_lookup_elem(&kernel_stack_copies, &key);
    __u64 count = (address_of(registers) - base) / sizeof(__u64);
    struct fault_search search = {
        .words = words, .base = base, .in_system_call = system_call_of(registers) >= 0};
    // The page cache asks for neither, and is not filled by a fault as a rule.
    if (!words || (search.in_system_call && !(gfp & (GFP_ZERO | GFP_NOMEMALLOC))))
        return 0;
    search.count = count = at_most(count, SEARCHED_WORDS);
    if (bpf_probe_read_kernel(words, count * sizeof(__u64), (void *)base) != 0)
        return 0;
    bpf_loop(count, try_word, &search, 0);
    struct vm_fault *fault = search.found;
    if (!fault || !is_growth(fault, gfp))
        return 0;
    bool is_copy = entry_before(fault) && !(gfp & GFP_ZERO);
    return BPF_CORE_READ(fault, address) | (is_copy ? ADDRESS_IS_COPY : 0);
}
