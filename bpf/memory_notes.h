// Tells userspace of memory that was freed or moved. Any process can do that as fast as it likes,
// so one that overdoes it has a range in which no sample counts as held, and which needs no notes.
#pragma once

#include "thinning.h"

// Two busy spaces that share a slot escape the limit while they take turns.
#define SPACE_SLOTS 4096
// About 30,000 a second, which cost profd 0.3% of a CPU. At twice this the range is everything.
#define NOTES_IN_AN_EPOCH 32768
#define WHOLE_SPACE (~0ULL)
// BPF does not know how much a call of brk() has freed, and takes this much to be affected.
#define LARGE_HEAP (1ULL << 36)

struct space_slot {
    __u64 space;
    __u32 epoch, notes;
    __u64 blind_start, blind_end; // for the rest of the epoch
    __u64 lost_note_of; // the last space here for which the ring had no room, or WHOLE_SPACE for
                        // several
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SPACE_SLOTS);
    __type(key, __u32);
    __type(value, struct space_slot);
} space_slots SEC(".maps");

// Stands for a process for as long as it keeps its program, or for its earlier self. Never 0.
static __noinline __u64 space_of(struct task_struct *task, __u32 execs_ago)
{
    return mix(mix(task->group_leader->start_time, task->tgid), task->self_exec_id - execs_ago) | 1;
}

static __always_inline struct space_slot *shared_slot_of(__u64 space)
{
    __u32 index = (space >> 32) % SPACE_SLOTS;
    return bpf_map_lookup_elem(&space_slots, &index);
}

static __always_inline struct space_slot *claim_slot(__u64 space)
{
    struct space_slot *slot = shared_slot_of(space);
    __u32 epoch = current_epoch();
    if (slot && (slot->space != space || slot->epoch != epoch))
        *slot =
            (struct space_slot){.space = space, .epoch = epoch, .lost_note_of = slot->lost_note_of};
    return slot;
}

static __noinline bool is_blind_at(__u64 space, __u64 address)
{
    const struct space_slot *slot = claim_slot(space);
    return slot && address >= slot->blind_start && address < slot->blind_end;
}

// Whether a note of the space was lost since this was last asked.
static __always_inline bool take_loss_of_notes(__u64 space)
{
    struct space_slot *slot = shared_slot_of(space);
    if (!slot || (slot->lost_note_of != space && slot->lost_note_of != WHOLE_SPACE))
        return false;
    slot->lost_note_of = 0;
    return true;
}

static __noinline void send_memory_note(struct memory_note *note)
{
    note->time = bpf_ktime_get_ns();
    note->source = config.source;
    bool wakes =
        note->news == MEMORY_OOM_KILLED || (ring_bytes_used() >= config.wake_threshold &&
                                            note->time - last_wake >= MIN_WAKE_INTERVAL_NS);
    if (wakes)
        last_wake = note->time;
    if (bpf_ringbuf_output(&samples, note, sizeof(*note),
                           wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0) {
        struct space_slot *slot = shared_slot_of(note->space);
        if (slot)
            slot->lost_note_of =
                slot->lost_note_of && slot->lost_note_of != note->space ? WHOLE_SPACE : note->space;
        count_lost(1);
    }
    count_run_time(note->time);
}

static __always_inline void widen_blind_range(struct space_slot *slot, __u64 start, __u64 end)
{
    if (!slot->blind_end || start < slot->blind_start)
        slot->blind_start = start;
    if (end > slot->blind_end)
        slot->blind_end = end;
}

// For any news but the end of a space.
static __noinline void note_change(struct memory_note *note)
{
    struct space_slot *slot = claim_slot(note->space);
    __u64 start = note->address, end = start + note->size;
    if (!slot || (start >= slot->blind_start && end <= slot->blind_end))
        return;
    __u32 limit = NOTES_IN_AN_EPOCH / (thinning_order.weight ?: 1);
    // What is moved into the range would never be seen to go.
    bool enters_range = note->news == MEMORY_MOVED && note->new_address < slot->blind_end &&
                        note->new_address + note->size > slot->blind_start;
    if (++slot->notes > limit || enters_range) {
        if (slot->notes > 2 * limit)
            widen_blind_range(slot, 0, WHOLE_SPACE);
        widen_blind_range(slot, start, end);
        note->news = MEMORY_FREED;
        note->address = slot->blind_start;
        note->size = slot->blind_end - slot->blind_start;
    }
    send_memory_note(note);
}
