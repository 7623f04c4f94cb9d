// A BPF program that spends its time in one subprogram, and one that never runs.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} results SEC(".maps");

static __attribute__((noinline)) __u64 churn(__u64 value)
{
#pragma nounroll
    for (int i = 0; i < 5000; i++)
        value = value / (i | 1) * 2654435761 ^ i; // the hot line
    return value;
}

SEC("socket") int busy_filter_with_a_long_name(struct __sk_buff *packet)
{
    __u32 key = 0;
    __u64 value = churn(packet->len); // the call
    return bpf_map_update_elem(&results, &key, &value, BPF_ANY);
}

SEC("socket") int idle_filter(struct __sk_buff *packet)
{
    return packet->len;
}

char licence[] SEC("license") = "Dual MIT/GPL";
