// Thins out frequent events without bias: each is kept with a chance of 1 in `weight`, which is
// chosen before the dice are thrown, and then stands for that many.
#pragma once

#include "capture.h"
#include "event_types.h"
#include "relief.h"

// Events are counted by kind, so that a frequent kind does not crowd out a rare one.
#define THINNING_KINDS 256
// A kind is rare while it has used less than this part of its limit.
#define RARE_SHARE 8
// The weight by which a ring that is filling up is relieved.
#define CROWDED_WEIGHT 16

const volatile struct thinning_config thinning SEC(".rodata.thinning");

struct event_rate {
    __u32 kind; // the hash of the one that has made it busy
    __u32 epoch;
    __u32 count, previous_count;
    __u32 weight; // a power of two
};

struct thinning_state {
    __u64 dice;
    struct event_rate rare, frequent, kinds[THINNING_KINDS];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct thinning_state);
} thinning_states SEC(".maps");

static __always_inline struct thinning_state *own_thinning(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&thinning_states, &key);
}

static __always_inline __u32 current_epoch(void)
{
    return bpf_jiffies64() >> thinning.epoch_shift;
}

// Keeps between `limit` and twice as many events in an epoch, once their rate is steady.
static __always_inline __u32 thin(struct thinning_state *state, struct event_rate *rate,
                                  __u32 limit)
{
    __u32 epoch = current_epoch();
    if (rate->epoch != epoch || !rate->weight) {
        rate->previous_count = rate->epoch + 1 == epoch ? rate->count : 0;
        rate->epoch = epoch;
        rate->count = 0;
        rate->weight = rate->previous_count / limit / 2;
        for (int shift = 1; shift < 32; shift *= 2)
            rate->weight |= rate->weight >> shift;
        rate->weight++;
        state->dice = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
    }
    if (++rate->count >= 2ULL * limit * rate->weight)
        rate->weight *= 2;
    if (thinning.takes_turns) {
        __u32 turn = thinning.shuffles_turns ? mix(mix(state->dice, rate->count & -rate->weight), 0)
                                             : state->dice >> 32;
        return (rate->count + turn) & (rate->weight - 1) ? 0 : rate->weight;
    }
    state->dice = state->dice * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state->dice >> 32) & (rate->weight - 1) ? 0 : rate->weight;
}

struct thinned {
    __u64 weight; // 0 if the event is dropped
    bool is_rare;
};

// An event passes this, then whatever tests are too dear to make on all events, then
// thin_overall().
static __always_inline struct thinned thin_by_kind(struct thinning_state *state, __u64 kind)
{
    __u32 hash = kind * 0x9e3779b97f4a7c15ULL >> 32;
    struct event_rate *rate = &state->kinds[hash >> 24];
    if (rate->kind != hash && rate->weight > 1 && rate->epoch + 1 >= current_epoch())
        rate = &state->kinds[(hash >> 16) % THINNING_KINDS];
    if (rate->weight <= 1)
        rate->kind = hash;
    __u64 weight = thin(state, rate, thinning.kind_limit);
    return (struct thinned){weight,
                            weight == 1 && rate->count <= thinning.kind_limit / RARE_SHARE + 1};
}

static __always_inline bool ring_is_crowded(__u64 eighths)
{
    return ring_bytes_used() * 8 > bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE) * eighths;
}

// Returns the weight, or 0 if the event is dropped.
static __always_inline __u64 thin_overall(struct thinning_state *state, struct thinned event)
{
    if (!event.weight)
        return 0;
    __u64 weight = event.weight * thin(state, event.is_rare ? &state->rare : &state->frequent,
                                       thinning.total_limit);
    if (weight)
        weight *= draw_lots(thinning_order.weight, thinning_order.cause);
    if (!weight || !ring_is_crowded(4))
        return weight;
    if (!draw_lots(CROWDED_WEIGHT, THINNING_RING))
        return 0;
    // The last of the ring is kept for the notes that end open samples.
    if (!ring_is_crowded(6))
        return weight * CROWDED_WEIGHT;
    count_lost(1);
    return 0;
}

static __always_inline bool send_filled_note(struct sample_note *note)
{
    note->source = config.source;
    return bpf_ringbuf_output(&samples, note, sizeof(*note), BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline bool send_note(enum note_kind kind, __u64 id, __u64 time)
{
    return send_filled_note(&(struct sample_note){.time = time, .id = id, .kind = kind});
}
