// The walker that runs recipes, so that the verifier sees one program for all their runtimes.
#pragma once

#include "heap_scratch.h"

_Static_assert(MAX_RECIPE_PIECE <= MAX_PYTHON_LINE_TABLE, "a scratch has room for any piece");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MAX_RECIPES);
    __type(key, __u32);
    __type(value, struct recipe_code);
} recipes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct kept_sections);
} kept_sections SEC(".maps");

RECIPE_INLINE bool host_read(void *host, bool is_other, void *out, __u64 size, __u64 address)
{
    // A piece may reach into the next mapping.
    bool spans_pages = is_other && address % PAGE_SIZE + size > PAGE_SIZE;
    return (!spans_pages || may_read_heap(host, is_other, address + size - 1)) &&
           read_heap(host, is_other, out, at_most(size, MAX_RECIPE_PIECE), address);
}

RECIPE_INLINE __u64 host_read_text(void *host, bool is_other, void *out, __u64 size, __u64 address)
{
    const struct heap_walk *walk = host;
    if (is_other) {
        if (host_read(host, true, out, size, address))
            return size;
        size = at_most(PAGE_SIZE - address % PAGE_SIZE, size);
        return host_read(host, true, out, size, address) ? size : 0;
    }
    if (!may_read_heap(walk, false, address))
        return 0;
    long length = bpf_probe_read_user_str(out, size, (void *)address);
    walk->scratch->failed_reads += length < 0;
    return length < 0 ? 0 : length;
}

RECIPE_INLINE const struct kept_sections *host_kept_sections(void *host __attribute__((unused)))
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&kept_sections, &key);
}

RECIPE_INLINE __u64 host_at_most(__u64 value, __u64 limit)
{
    return at_most(value, limit);
}

static __always_inline struct recipe_run run_of(struct heap_walk *walk)
{
    struct heap_scratch *scratch = walk->scratch;
    return (struct recipe_run){&scratch->machine, walk->code, scratch->bytes, walk};
}

static __always_inline long begin_recipe(struct heap_walk *walk, bool is_other)
{
    struct task_struct *task = is_other ? walk->other : bpf_get_current_task_btf();
    struct heap_scratch *scratch = walk->scratch;
    struct recipe_machine *machine = &scratch->machine;
    const struct recipe_call *call = &scratch->plan.recipe;
    machine_start(machine, scratch->start);
    machine->salt =
        mix(mix(mix(call->salt, task->group_leader->start_time), task->self_exec_id), task->tgid);
    machine->values[INPUT_BIAS] = scratch->bias;
    machine->values[INPUT_THREAD_POINTER] = scratch->thread_pointer;
    machine->values[INPUT_THREAD_ID] = scratch->tid;
    __builtin_memcpy(&machine->values[INPUT_ARGUMENTS], call->arguments, sizeof(call->arguments));
    bpf_probe_read_kernel(&machine->values[INPUT_REGISTERS], SAVED_REGISTER_COUNT * sizeof(__u64),
                          (void *)bpf_task_pt_regs(task));
    return 1;
}

static __always_inline long step_recipe(struct heap_walk *walk, bool is_other)
{
    struct recipe_run run = run_of(walk);
    return machine_step(&run, is_other);
}

DEFINE_HEAP_STEP(begin_recipe)
DEFINE_HEAP_STEP(step_recipe)

static __always_inline void copy_recipe_frames(struct heap_walk *walk, bool is_other)
{
    const struct recipe_call *call = &walk->scratch->plan.recipe;
    // The key is the low half of the number.
    walk->code = bpf_map_lookup_elem(&recipes, &call->slot);
    if (!walk->code || walk->code->hash != call->hash)
        return;
    REPEAT_STEP(1, begin_recipe, walk, is_other);
    REPEAT_STEP(MAX_RECIPE_STEPS, step_recipe, walk, is_other);
    struct recipe_run run = run_of(walk);
    walk->scratch->used = machine_finish(&run);
}
