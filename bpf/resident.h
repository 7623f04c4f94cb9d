// The kernel's own count of a process's anonymous memory, resident or swapped out.
#pragma once

#include "kernel_types.h"

#define MM_ANONPAGES 1
#define MM_SWAPENTS 2

const volatile struct memory_config memory SEC(".rodata.memory");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct percpu_counter {
    __s64 count;
    __s32 *counters;
};

struct mm_struct___6_2 {
    struct percpu_counter rss_stat[4];
};

struct mm_rss_stat {
    __u32 count;
};

struct mm_struct___6_1 {
    struct mm_rss_stat rss_stat;
};

struct bpf_array {
    void *pptrs[1];
};
#pragma clang attribute pop

// The pages that a CPU may still fault in before its next sample.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __s64);
} countdowns SEC(".maps");

// As a number, with which the verifier allows arithmetic.
static __noinline __u64 address_of(const void *pointer)
{
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

struct page_sum {
    __s64 pages;
    __u64 anonymous, swapped; // where each CPU's part is, from that CPU's countdown
};

static long add_part_of_cpu(__u32 cpu, struct page_sum *sum)
{
    __u32 key = 0;
    __s32 anonymous = 0, swapped = 0;
    void *countdown = bpf_map_lookup_percpu_elem(&countdowns, &key, cpu);
    if (!countdown)
        return 1;
    __u64 base = address_of(countdown);
    bpf_probe_read_kernel(&anonymous, sizeof(anonymous), (void *)(base + sum->anonymous));
    bpf_probe_read_kernel(&swapped, sizeof(swapped), (void *)(base + sum->swapped));
    sum->pages += anonymous + swapped;
    return 0;
}

// From Linux 6.2 on, each CPU keeps up to 32 pages or more of a count to itself. Two variables of a
// CPU lie as far apart as those of any other, so one of ours leads to those parts.
static __noinline __u64 held_bytes(struct mm_struct *space)
{
    struct page_sum sum = {0};
    struct mm_struct___6_2 *counted = (void *)space;
    if (!bpf_core_field_exists(counted->rss_stat[0].counters)) {
        __s64 counts[MM_SWAPENTS + 1] = {0};
        bpf_core_read(counts, sizeof(counts), &((struct mm_struct___6_1 *)space)->rss_stat);
        sum.pages = counts[MM_ANONPAGES] + counts[MM_SWAPENTS];
    } else {
        __u64 ours = (__u64)BPF_CORE_READ((struct bpf_array *)address_of(&countdowns), pptrs[0]);
        sum.pages = BPF_CORE_READ(counted, rss_stat[MM_ANONPAGES].count) +
                    BPF_CORE_READ(counted, rss_stat[MM_SWAPENTS].count);
        sum.anonymous = (__u64)BPF_CORE_READ(counted, rss_stat[MM_ANONPAGES].counters) - ours;
        sum.swapped = (__u64)BPF_CORE_READ(counted, rss_stat[MM_SWAPENTS].counters) - ours;
        bpf_loop(memory.cpu_count, add_part_of_cpu, &sum, 0);
    }
    return sum.pages > 0 ? sum.pages << memory.page_shift : 0;
}
