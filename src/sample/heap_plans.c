#include "sample/heap_plans.h"

#include <bpf/bpf.h>
#include <xxhash.h>

#include "base/log.h"

// A plan of its own saves each sample a search, and costs about as much as this many searches.
#define MAX_BORROWED_SAMPLES 8
// No PID is as large.
#define CHAIN_KEY_SHIFT 24

static void mark_shape(struct heap_plans *plans, const struct sample_record *record)
{
    __u64 *word = &plans->shapes.bits[record->program_shape % PROGRAM_SHAPES / 64];
    __u64 bit = 1ULL << record->program_shape % 64;
    if (*word & bit)
        return;
    *word |= bit;
    bpf_map_update_elem(plans->maps.shapes, &(uint32_t){0}, &plans->shapes, BPF_ANY);
}

static void plan_program(const struct process_plan *own, const struct sample_record *record)
{
    uint64_t executable = record->executable;
    int map = own->plans->maps.programs;
    struct heap_plan plan = own->plan;
    // A bias that is given holds only for the processes that were forked from the same one.
    plan.start_stack = plan.anchor == ANCHOR_GIVEN ? record->start_stack : 0;
    uint64_t other;
    // The one after the newest makes way. If it is still in use, its next process brings it back.
    if (bpf_map_update_elem(map, &executable, &plan, BPF_ANY) == -E2BIG &&
        (bpf_map_get_next_key(map, &(uint64_t){own->plans->newest_program}, &other) == 0 ||
         bpf_map_get_next_key(map, NULL, &other) == 0)) {
        bpf_map_delete_elem(map, &other);
        bpf_map_update_elem(map, &executable, &plan, BPF_ANY);
        own->plans->newest_program = executable;
    }
}

static uint32_t key_in(const struct plan_chain *chain, size_t index)
{
    return chain->pid | index << CHAIN_KEY_SHIFT;
}

// The last one first, so that each leads to one that is there.
static void publish(const struct plan_chain *chain)
{
    for (size_t i = chain->count; i-- > 0;) {
        const struct process_plan *member = chain->members[i];
        struct heap_plan plan = member->plan;
        plan.start_stack = chain->start_stack;
        plan.anchor = ANCHOR_GIVEN;
        plan.address = member->bias;
        plan.next = i + 1 < chain->count ? key_in(chain, i + 1) : 0;
        uint32_t key = key_in(chain, i);
        if (bpf_map_update_elem(member->plans->maps.processes, &key, &plan, BPF_ANY) == -E2BIG)
            log_once(
                &member->plans->said_full,
                "more than %d interpreters are running; the others may have only native frames",
                MAX_HEAP_PLANS);
    }
}

static void plan_process(struct process_plan *own, struct plan_chain *chain,
                         const struct sample_record *record)
{
    if (chain->count == MAX_HEAP_PARTS)
        return;
    own->chain = chain;
    // A waiting thread that is read from outside gets only the first.
    size_t place = chain->count++;
    for (; place && chain->members[place - 1]->is_extra && !own->is_extra; place--)
        chain->members[place] = chain->members[place - 1];
    chain->members[place] = own;
    chain->pid = record->pid;
    chain->start_stack = record->start_stack;
    publish(chain);
    mark_shape(own->plans, record);
}

void process_plan_init(struct process_plan *own, struct heap_plans *plans,
                       const struct heap_plan *plan, uint64_t bias)
{
    const size_t head = offsetof(struct heap_plan, python);
    *own = (struct process_plan){.plans = plans, .plan = *plan, .bias = bias};
    own->plan.id = XXH3_64bits((const char *)plan + head, sizeof(*plan) - head) | 1;
}

struct reader process_plan_bytes(const struct process_plan *own, const struct sample *sample)
{
    const struct heap_parts *parts = &sample->record->heap_parts;
    size_t end = sample->record->heap_size;
    for (size_t i = MAX_HEAP_PARTS; own->plans && i-- > 0;) {
        if (parts->plans[i] == own->plan.id) {
            struct reader all = reader_of(sample->heap, end);
            return reader_at(&all, parts->starts[i]);
        }
        end = parts->plans[i] ? MIN(end, parts->starts[i]) : end;
    }
    return (struct reader){0};
}

void process_plan_follow(struct process_plan *own, struct plan_chain *chain,
                         const struct sample *sample, bool lacks_frames)
{
    const struct sample_record *record = sample->record;
    struct reader bytes = process_plan_bytes(own, sample);
    bool is_served = record->is_heap_lost || (reader_left(&bytes) && !lacks_frames);
    bool yields = own->is_extra && record->heap_parts.plans[0];
    if (!is_served && record->executable && !yields)
        plan_program(own, record);
    if (own->chain)
        return;
    own->needs_process = !is_served && (record->heap_parts.plans[0] || !record->executable);
    // A process's own plans take the place of all that it has borrowed.
    if (!is_served || chain->count || ++own->borrowed > MAX_BORROWED_SAMPLES)
        plan_process(own, chain, record);
}

void process_plan_withdraw(struct process_plan *own)
{
    struct plan_chain *chain = TAKE_PTR(own->chain);
    if (!chain)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < chain->count; i++) {
        if (chain->members[i] != own)
            chain->members[kept++] = chain->members[i];
    }
    chain->count = kept;
    // By now the keys may be those of a later program with the PID.
    int map = own->plans->maps.processes;
    struct heap_plan plan;
    if (kept && bpf_map_lookup_elem(map, &chain->pid, &plan) == 0 &&
        plan.start_stack == chain->start_stack)
        publish(chain);
    uint32_t last = key_in(chain, kept);
    if (bpf_map_lookup_elem(map, &last, &plan) == 0 && plan.start_stack == chain->start_stack)
        bpf_map_delete_elem(map, &last);
}
