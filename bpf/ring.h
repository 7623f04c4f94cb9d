// The ring that carries samples to userspace, and the counts of what did not go into it.
#pragma once

#include "target.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct capture_counters);
} counters SEC(".maps");

static __always_inline __u64 ring_bytes_used(void)
{
    return bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
}

static __always_inline struct capture_counters *own_counters(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&counters, &key);
}

static __noinline void count_lost(__u64 count)
{
    struct capture_counters *own = own_counters();
    if (own)
        own->ring_full += count;
}

// The programs time themselves, as the kernel's statistics would slow every BPF program on the
// host.
static __always_inline void count_run_time(__u64 start)
{
    struct capture_counters *own = own_counters();
    if (own)
        own->nanoseconds += bpf_ktime_get_ns() - start;
}
