// Thinning that relieves profd: the kind that userspace orders, and the kind that a ring needs when
// it fills up. A sample is kept with a chance of 1 in some weight, and then stands for that many.
#pragma once

#include "ring.h"

// The last of these leaves a 16th of the ring.
#define CROWDING_STEPS 4

struct thinning_order thinning_order;

// Returns 0, the weight of what is left out.
static __always_inline __u32 leave_out(__u32 cause)
{
    struct capture_counters *own = own_counters();
    if (own && cause < THINNING_CAUSE_COUNT)
        own->thinned[cause]++;
    return 0;
}

// Returns the weight, or 0 if the sample is left out.
static __always_inline __u32 draw_lots(__u32 weight, __u32 cause)
{
    if (weight <= 1)
        return 1;
    return bpf_get_prandom_u32() % weight ? leave_out(cause) : weight;
}

// As draw_lots(). Each time that the free room halves, four times fewer samples are let in, so the
// room lasts twice as long as the room before it did.
static __noinline __u32 relieve_ring(void)
{
    __u64 size = bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE), room = size - ring_bytes_used();
    __u32 weight = 1;
    for (int step = 1; step <= CROWDING_STEPS && room < size >> step; step++)
        weight = 1 << (2 * step - 1);
    return draw_lots(weight, THINNING_RING);
}
