// Counts and times the calls at probe sites, and captures the stacks of some of them.
#define CAPTURE_SECTION "kprobe"
#include "thinning.h"

// Where Go keeps the top of a goroutine's stack.
#define GO_STACK_TOP_OFFSET 8

const volatile struct probe_config probe;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct probe_action);
} actions SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __type(key, __u32);
    __type(value, struct site_totals);
} site_totals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, LATENCY_BUCKETS);
    __type(key, __u32);
    __type(value, __u64);
} latencies SEC(".maps");

struct call_key {
    __u32 pid, site;
    __u64 frame;
    __u64 goroutine;
};

struct open_call {
    __u64 start;
    __u64 sample_time, sample_id; // 0 if its stack was not captured
};

// Calls that never end, as when their process is killed, make way in time.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_OPEN_CALLS);
    __type(key, struct call_key);
    __type(value, struct open_call);
} open_calls SEC(".maps");

bool is_counting;
__u64 last_sample_id;

struct hit {
    void *context;
    __u64 sp, fp, goroutine, go_stack_top;
    __u32 pid, first_action;
    __u32 held_count; // the weight of the call whose capture awaits the heap frames
    __u32 heap;
};

static __always_inline struct call_key key_of(const struct hit *hit,
                                              const struct probe_action *action)
{
    struct call_key key = {.pid = hit->pid, .site = action->site, .goroutine = hit->goroutine};
    if (action->frame_base == ACTION_FRAME_UNKNOWN)
        key.frame = bpf_get_current_pid_tgid();
    else
        key.frame = (action->frame_base == ACTION_FRAME_SP ? hit->sp : hit->fp) +
                    action->frame_offset - hit->go_stack_top;
    return key;
}

// Not static, so that the verifier checks it once.
__u64 weigh_call(__u64 kind);
__noinline __u64 weigh_call(__u64 kind)
{
    struct thinning_state *own = own_thinning();
    return own ? thin_overall(own, thin_by_kind(own, kind)) : 0;
}

static __always_inline void capture_call(struct hit *hit, const struct probe_action *action,
                                         __u64 count, struct open_call *call)
{
    struct sample_weight weight = {
        .values = {count}, .tag = probe.first_tag + action->site, .leaf_shift = action->leaf_shift};
    if (probe.times_calls) {
        weight.open_weight = count;
        weight.open_id = __sync_fetch_and_add(&last_sample_id, 1) + 1;
    }
    __u64 now = bpf_ktime_get_ns();
    if (capture_task(hit->context, bpf_get_current_task_btf(), false, hit->pid, now,
                     probe.in_kernel, &weight, hit->heap)) {
        call->sample_time = now;
        call->sample_id = weight.open_id;
    }
    count_run_time(now);
}

static __always_inline __u32 bucket_of(__u64 nanoseconds)
{
    __u32 bucket = 0;
    // Without branches, each of which would double the verifier's work.
    for (int shift = 32; shift; shift /= 2) {
        __u64 high = nanoseconds >> shift;
        asm volatile("" : "+r"(high));
        __u64 negated = -high;
        asm volatile("" : "+r"(negated));
        __u32 step = (negated >> 63) * shift;
        nanoseconds >>= step;
        bucket += step;
    }
    return bucket;
}

// For a call that is about to end.
static __noinline void note_if_slow(const struct hit *hit, const struct probe_action *action)
{
    struct call_key key = key_of(hit, action);
    const struct open_call *call = bpf_map_lookup_elem(&open_calls, &key);
    __u64 now = bpf_ktime_get_ns();
    if (!call || now - call->start <= probe.slower_than)
        return;
    struct sample_note note = {
        .time = now,
        .id = key.goroutine,
        .call = {call->start, key.pid, visible_id((void *)bpf_get_current_task())},
        .kind = NOTE_SLOW_CALL,
        .tag = probe.first_tag + key.site};
    // The last of the ring is kept for the notes that end waits.
    if (ring_is_crowded(6) || !send_filled_note(&note))
        count_lost(1);
}

static __always_inline bool end_call(const struct call_key *key, struct site_totals *totals)
{
    struct open_call *open = bpf_map_lookup_elem(&open_calls, key);
    if (!open)
        return false;
    struct open_call call = *open;
    bpf_map_delete_elem(&open_calls, key);
    __sync_fetch_and_add(&totals->returns, 1);
    if (!probe.times_calls)
        return true;
    __u64 duration = bpf_ktime_get_ns() - call.start;
    __sync_fetch_and_add(&totals->nanoseconds, duration);
    __u32 bucket = bucket_of(duration);
    __u64 *count = bpf_map_lookup_elem(&latencies, &bucket);
    if (count)
        __sync_fetch_and_add(count, 1);
    if (call.sample_id)
        send_note(NOTE_END, call.sample_id, call.sample_time + duration);
    return true;
}

// The steps before a stack is captured. Returns whether to go on. Like begin_call() it is not
// inlined, as capturing needs nearly all of the BPF stack.
static __noinline bool settle_call(const struct hit *hit, const struct probe_action *action)
{
    struct call_key key = key_of(hit, action);
    struct site_totals *totals = bpf_map_lookup_elem(&site_totals, &key.site);
    __u32 steps = action->steps;
    if (!totals || (steps & ACTION_END && !end_call(&key, totals)) ||
        (steps & ACTION_UNLESS_OPEN && bpf_map_lookup_elem(&open_calls, &key)))
        return false;
    if (steps & ACTION_FORGET)
        bpf_map_delete_elem(&open_calls, &key);
    // The counters are atomic since a uprobe's program can be preempted.
    if (steps & ACTION_COUNT)
        __sync_fetch_and_add(&totals->calls, 1);
    return true;
}

static __noinline void begin_call(const struct hit *hit, const struct probe_action *action,
                                  struct open_call *call)
{
    struct call_key key = key_of(hit, action);
    call->start = probe.times_calls ? bpf_ktime_get_ns() : 0;
    bpf_map_update_elem(&open_calls, &key, call, BPF_ANY);
}

static __noinline __u32 weigh_action(const struct hit *hit, const struct probe_action *action)
{
    if (!(action->steps & ACTION_COUNT) || probe.slower_than)
        return 0;
    // The frame's address tells most callers apart.
    return at_most(weigh_call(key_of(hit, action).frame + action->site), ~0U);
}

// Heap frames cannot be gathered in a callback, so the loop pauses at the first stack to capture.
static __always_inline long act(__u32 index, struct hit *hit, bool has_heap)
{
    __u32 position = hit->first_action + index;
    const struct probe_action *action = bpf_map_lookup_elem(&actions, &position);
    if (!action)
        return 1;
    if (!has_heap && probe.slower_than && action->steps & ACTION_END)
        note_if_slow(hit, action);
    if (!has_heap || index) {
        if (!settle_call(hit, action))
            return 0;
        hit->held_count = weigh_action(hit, action);
    }
    if (hit->held_count && !has_heap)
        return 1;
    struct open_call call = {0};
    if (has_heap && hit->held_count)
        capture_call(hit, action, hit->held_count, &call);
    if (action->steps & ACTION_BEGIN)
        begin_call(hit, action, &call);
    return 0;
}

static long act_until_capture(__u32 index, struct hit *hit)
{
    return act(index, hit, false);
}

static long act_with_heap(__u32 index, struct hit *hit)
{
    return act(index, hit, true);
}

static __noinline void gather_heap_of(struct hit *hit)
{
    __u64 now = bpf_ktime_get_ns();
    hit->heap = gather_own_heap(hit->context, hit->pid);
    hide_from_verifier(&hit->sp, sizeof(*hit) - __builtin_offsetof(struct hit, sp));
    count_run_time(now);
}

// The context is the registers. The cookie says which actions belong to the address.
SEC(CAPTURE_SECTION)
int hit_probe(const __u64 *registers)
{
    struct hit hit = {.context = (void *)registers, .pid = current_target()};
    if (!hit.pid || !is_counting)
        return 0;
    __u64 cookie = bpf_get_attach_cookie((void *)registers);
    hit.first_action = cookie;
    hit.sp = registers[REGISTER_SP];
    hit.fp = registers[REGISTER_FP];
    // A goroutine changes threads and its stack moves, so its frames are measured from the top.
    if (probe.is_go) {
        hit.goroutine = registers[REGISTER_GOROUTINE];
        bpf_probe_read_user(&hit.go_stack_top, sizeof(hit.go_stack_top),
                            (void *)hit.goroutine + GO_STACK_TOP_OFFSET);
    }
    __u32 count = cookie >> 32, done = bpf_loop(count, act_until_capture, &hit, 0) - 1;
    if (!hit.held_count)
        return 0;
    hit.first_action += done;
    gather_heap_of(&hit);
    bpf_loop(count - done, act_with_heap, &hit, 0);
    release_heap(hit.heap);
    return 0;
}
