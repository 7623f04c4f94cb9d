// Heap profiles, from the probes otel_memory:alloc and otel_memory:free. A process samples its own
// allocations, but may fire the probes at any rate and with any values.
#define CAPTURE_SECTION "kprobe"
#include "allocation_types.h"
#include "go_survey.h"
#include "memory_notes.h"

// Processes whose frees are followed.
#define MAX_FOLLOWED 16384
#define UNSEEN_SLOTS 16384
// Blocks from this size on are counted apart. One that shared a rate with a flood of small ones
// would be shown as nothing, or as many times its size.
#define LARGE_SIZE (2 << 20)
#define SMALL_KINDS 32
#define LARGE_KINDS 16
// A process that has had this many captures, less SUSTAINED_KIND_LIMIT for each epoch, gets the
// lower limits that follow. At those, captures cost an interpreter about 1% of a CPU.
#define BURST 8192
#define SUSTAINED_KIND_LIMIT 128
#define SUSTAINED_PROCESS_LIMIT 256
// Each capture pays for the note of its free. This many take a quarter of the smallest ring.
#define MAX_PAID_NOTES 16384
// To a ring that is about to thin everybody's samples, a process may add in an epoch one more note
// for this many of its bytes.
#define RING_BYTES_FOR_A_NOTE 4096
#define CROWDED_SIXTEENTHS 7
// No sample counts for more, so that sums do not overflow.
#define MAX_BYTES (1ULL << 40)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct address_space___mapped {
    struct {
        struct {
            void *rb_node;
        } rb_root;
    } i_mmap;
};

struct inode___mapped {
    struct address_space___mapped *i_mapping;
};
#pragma clang attribute pop

// Each process is thinned by itself first, so that one which floods takes nothing from the others.
struct heap_state {
    __u64 serial; // of the file that its samples come from
    __s32 paid_notes;
    __u32 spent, spent_epoch; // of its BURST, and up to as much again
    struct event_rate rare, rare_large, frequent, kinds[SMALL_KINDS + LARGE_KINDS];
};

static const struct heap_state fresh_state;

// Captures in an epoch.
const volatile __u32 process_limit;
const volatile bool wants_all_exits;

bool is_counting;
// For each file that is attached, a number that is never used again; else 0. It is the file's index
// plus a multiple of MAX_HEAP_FILES.
__u64 file_serials[MAX_HEAP_FILES];
struct real_file identified;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MAX_HEAP_FILES *MAX_HEAP_SITES);
    __type(key, __u32);
    __type(value, struct attached_site);
} sites SEC(".maps");

// By space.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_FOLLOWED);
    __type(key, __u64);
    __type(value, struct heap_state);
} followed SEC(".maps");

// Allocations that were thinned out, whose frees need no note. A collision costs a needless one.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, UNSEEN_SLOTS);
    __type(key, __u32);
    __type(value, __u64);
} unseen SEC(".maps");

static __always_inline void count_unusable(void)
{
    struct capture_counters *own = own_counters();
    if (own)
        own->unusable++;
}

static __always_inline __u64 read_register(const __u64 *registers, __u8 index)
{
    __u64 value = 0;
    if (index < SAVED_REGISTER_COUNT)
        bpf_probe_read_kernel(&value, sizeof(value), registers + index);
    return value;
}

// 0 if it cannot be read. `registers` is a plain address, so that the verifier checks this once.
__u64 read_operand(__u64 registers, const struct operand *operand);
__noinline __u64 read_operand(__u64 registers, const struct operand *operand)
{
    if (!operand)
        return 0;
    __u64 value = operand->offset + read_register((void *)registers, operand->base) +
                  (read_register((void *)registers, operand->index) << operand->scale % 4);
    __u64 size = (operand->size - 1U) % sizeof(value) + 1, unused_bits = 64 - 8 * size;
    if (operand->is_in_memory)
        bpf_probe_read_user(&value, size, (void *)value);
    return value << unused_bits >> unused_bits;
}

static __always_inline __u64 saved_registers(void)
{
    __u64 address = bpf_task_pt_regs(bpf_get_current_task_btf());
    hide_from_verifier(&address, sizeof(address));
    return address;
}

static __always_inline __u64 *unseen_slot(__u64 key)
{
    __u32 index = (key >> 32) % UNSEEN_SLOTS;
    return bpf_map_lookup_elem(&unseen, &index);
}

static __always_inline bool is_attached(__u64 serial)
{
    return serial && file_serials[serial % MAX_HEAP_FILES] == serial;
}

static __noinline void send_free_of(__u64 space, __u64 size)
{
    send_memory_note(&(struct memory_note){.space = space, .news = MEMORY_FREED, .size = size});
}

// NULL if too many processes are followed.
static __always_inline struct heap_state *follow_space(__u64 space, __u32 file)
{
    struct heap_state *state = bpf_map_lookup_elem(&followed, &space);
    if (!state) {
        bpf_map_update_elem(&followed, &space, &fresh_state, BPF_NOEXIST);
        state = bpf_map_lookup_elem(&followed, &space);
    }
    if (!state || is_attached(state->serial))
        return state;
    if (state->serial)
        send_free_of(space, WHOLE_SPACE);
    state->serial = file_serials[file % MAX_HEAP_FILES];
    return state;
}

// Other CPUs share the rate, and must not change the weight between the throw and the result.
static __noinline __u32 thin_shared(struct thinning_state *own, struct event_rate *shared,
                                    __u32 limit)
{
    struct event_rate rate = *shared;
    __u32 weight = thin(own, &rate, limit);
    *shared = rate;
    return weight;
}

static __always_inline bool is_rare(const struct event_rate *rate, __u32 limit)
{
    return rate->weight == 1 && rate->count <= limit / RARE_SHARE + 1;
}

static __always_inline bool has_spent_burst(struct heap_state *state)
{
    __u32 epoch = current_epoch(), spent = state->spent;
    __u64 earned = (__u64)(epoch - state->spent_epoch) * SUSTAINED_KIND_LIMIT;
    if (earned) {
        state->spent_epoch = epoch;
        state->spent = spent = spent > earned ? spent - earned : 0;
    }
    return spent > BURST;
}

// The weight of a sample here, or 0. Not static, so that the verifier checks it once.
__u64 weigh_allocation(__u64 space, __u32 file, __u64 size);
__noinline __u64 weigh_allocation(__u64 space, __u32 file, __u64 size)
{
    struct thinning_state *own = own_thinning();
    struct heap_state *state = follow_space(space, file);
    if (!own || !state) {
        count_unusable();
        return 0;
    }
    // The stack pointer and the order of the size tell most callers apart.
    for (int shift = 1; shift < 64; shift *= 2)
        size |= size >> shift;
    __u64 sp = ((const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf()))[REGISTER_SP];
    __u32 hash = mix(mix(1, size), sp) >> 32;
    bool is_large = size >= LARGE_SIZE;
    struct event_rate *kind = is_large ? &state->kinds[SMALL_KINDS + hash % LARGE_KINDS]
                                       : &state->kinds[hash % SMALL_KINDS];
    bool is_sustained = has_spent_burst(state);
    __u32 limit = at_most(thinning.kind_limit, is_sustained ? SUSTAINED_KIND_LIMIT : ~0U);
    __u64 weight = thin_shared(own, kind, limit);
    if (!weight)
        return 0;
    struct event_rate *process = !is_rare(kind, limit) ? &state->frequent
                                 : is_large            ? &state->rare_large
                                                       : &state->rare;
    limit = at_most(process_limit, is_sustained ? SUSTAINED_PROCESS_LIMIT : ~0U);
    weight *= thin_shared(own, process, limit);
    weight = thin_overall(own, (struct thinned){weight, is_rare(process, limit)});
    if (weight && state->spent < 2 * BURST)
        state->spent++;
    if (weight && state->paid_notes < MAX_PAID_NOTES)
        __sync_fetch_and_add(&state->paid_notes, 1);
    return weight;
}

// Past its limit, a space needs no more notes in this epoch.
static __noinline void spare_crowded_ring(__u64 space)
{
    struct space_slot *slot = claim_slot(space);
    __u64 size = bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE);
    if (slot && slot->notes > size / RING_BYTES_FOR_A_NOTE &&
        ring_bytes_used() > size / 16 * CROWDED_SIXTEENTHS)
        slot->notes = 2 * NOTES_IN_AN_EPOCH;
}

static __noinline void note_free(const struct attached_site *site)
{
    struct memory_note note = {
        .space = space_of(bpf_get_current_task_btf(), 0), .news = MEMORY_FREED, .size = 1};
    struct heap_state *state = bpf_map_lookup_elem(&followed, &note.space);
    if (!state)
        return;
    note.address = read_operand(saved_registers(), &site->arguments[ARGUMENT_POINTER]);
    __u64 key = mix(note.space, note.address), *slot = unseen_slot(key);
    if (slot && *slot == key) {
        *slot = 0;
        return;
    }
    // It could be any of them.
    if (!note.address)
        note.size = WHOLE_SPACE;
    if (state->paid_notes > 0) {
        __sync_fetch_and_add(&state->paid_notes, -1);
        send_memory_note(&note);
    } else {
        spare_crowded_ring(note.space);
        note_change(&note);
    }
    if (note.size != 1)
        count_lost(1);
}

// Returns whether it is to be captured.
static __noinline bool describe_allocation(struct sample_weight *weight,
                                           const struct attached_site *site, __u32 file)
{
    struct holding *held = &weight->held;
    __u64 registers = saved_registers();
    held->space = space_of(bpf_get_current_task_btf(), 0);
    held->address = read_operand(registers, &site->arguments[ARGUMENT_POINTER]);
    held->span = 1;
    held->object_size = read_operand(registers, &site->arguments[ARGUMENT_SIZE]) ?: 1;
    __u64 bytes = read_operand(registers, &site->arguments[ARGUMENT_WEIGHT]);
    if (!held->address || !bytes || bytes > MAX_BYTES) {
        count_unusable();
        return false;
    }
    __u64 count = weigh_allocation(held->space, file, held->object_size);
    __u64 key = mix(held->space, held->address), *slot = unseen_slot(key);
    if (slot && (!count || *slot == key))
        *slot = count ? 0 : key;
    if (!count)
        return false;
    bytes = count > MAX_BYTES / bytes ? MAX_BYTES : bytes * count;
    weight->values[0] = (bytes + bpf_get_prandom_u32() % held->object_size) / held->object_size;
    weight->values[1] = bytes;
    weight->leaf_shift = site->hides_file ? LEAF_FILE_HIDDEN : 0;
    if (!site->has_frees || is_blind_at(held->space, held->address))
        held->space = 0;
    return true;
}

SEC(CAPTURE_SECTION)
int hit_heap_probe(void *context)
{
    __u32 index = bpf_get_attach_cookie(context);
    const struct attached_site *site = bpf_map_lookup_elem(&sites, &index);
    if (!site || !is_counting)
        return 0;
    if (site->is_free) {
        note_free(site);
        return 0;
    }
    __u32 pid = current_target();
    if (!pid)
        return 0;
    struct sample_weight weight = {0};
    // The time until here is not held against max-cpu, or one process could thin all profiles.
    if (!describe_allocation(&weight, site, index / MAX_HEAP_SITES))
        return 0;
    hide_from_verifier(&weight, sizeof(weight));
    __u64 now = bpf_ktime_get_ns();
    capture_sample(context, pid, now, false, &weight);
    count_run_time(now);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int end_heap_by_exec(const __u64 *arguments)
{
    struct memory_note note = {.space = space_of((void *)arguments[0], 1), .news = MEMORY_REPLACED};
    if (bpf_map_delete_elem(&followed, &note.space) == 0)
        send_memory_note(&note);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int end_heap_by_exit(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    if (task->signal->live.counter)
        return 0;
    struct memory_note note = {.space = space_of(task, 0), .news = MEMORY_EXITED};
    bool was_followed = bpf_map_delete_elem(&followed, &note.space) == 0;
    note.pid = wants_all_exits ? current_target() : 0;
    if (was_followed && take_loss_of_notes(note.space))
        send_free_of(note.space, WHOLE_SPACE);
    if (was_followed || note.pid)
        send_memory_note(&note);
    return 0;
}

// Sends a note that frees nothing for each process whose samples are sure to be held still. It
// writes a byte for each, by which its reader knows when to empty the ring.
SEC("iter/task")
int survey_heaps(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->pid != task->tgid)
        return 0;
    __u64 space = space_of(task, 0);
    const struct heap_state *state = bpf_map_lookup_elem(&followed, &space);
    if (!state || !is_attached(state->serial) || !target_of(task))
        return 0;
    send_free_of(space, take_loss_of_notes(space) ? WHOLE_SPACE : 0);
    bpf_seq_write(context->meta->seq, &space, 1);
    return 0;
}

// Writes the id of a live thread of each target.
SEC("iter/task")
int list_targets(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || !task->mm || task->flags & PF_KTHREAD ||
        (task->pid != task->tgid && task->group_leader->mm) || !target_of(task))
        return 0;
    __u32 id = visible_id(task);
    bpf_seq_write(context->meta->seq, &id, sizeof(id));
    return 0;
}

// Userspace runs these two. This one is given an address at which it has mapped a file.
SEC("raw_tp")
int identify_file(const __u64 *arguments)
{
    struct file *file = NULL;
    if (bpf_find_vma(bpf_get_current_task_btf(), arguments[0], note_file, &file, 0) != 0)
        return false;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    identified.inode = (__u64)inode;
    identified.has_user_server = has_user_server(BPF_CORE_READ(inode, i_sb));
    return true;
}

SEC("raw_tp")
int is_file_mapped(const __u64 *arguments)
{
    struct inode___mapped *inode = (void *)arguments[0];
    struct address_space___mapped *pages = BPF_CORE_READ(inode, i_mapping);
    return !bpf_core_field_exists(pages->i_mmap.rb_root.rb_node) ||
           BPF_CORE_READ(pages, i_mmap.rb_root.rb_node);
}
