// A bit for each thread whose present wait is an open sample.
#pragma once

#include "kernel_types.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PID_LIMIT / 64);
    __type(key, __u32);
    __type(value, __u64);
} open_waits SEC(".maps");

static __always_inline __u64 *open_word(__u32 thread)
{
    __u32 index = thread / 64;
    return bpf_map_lookup_elem(&open_waits, &index);
}

static __always_inline __u64 open_bit(__u32 thread)
{
    return 1ULL << thread % 64;
}

static __always_inline bool has_open_wait(__u32 thread)
{
    const __u64 *word = open_word(thread);
    return word && *word & open_bit(thread);
}
