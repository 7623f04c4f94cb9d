#include "sample/heap_plans.h"

#include <bpf/bpf.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"

// A plan of its own saves each sample a search, and costs about as much as this many searches.
#define MAX_BORROWED_SAMPLES 8
// Where two runtimes in one process want their plans, each has its turn for at least this long.
#define TURN (100 * MILLISECOND)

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

static void plan_process(struct process_plan *own, const struct sample_record *record)
{
    own->pid = record->pid;
    own->planned_at = clock_monotonic();
    own->plan.start_stack = record->start_stack;
    struct heap_plan plan = own->plan;
    plan.anchor = ANCHOR_GIVEN;
    plan.address = own->bias;
    if (bpf_map_update_elem(own->plans->maps.processes, &own->pid, &plan, BPF_ANY) == -E2BIG)
        log_once(&own->plans->said_full,
                 "more than %d interpreters are running; the others may have only native frames",
                 MAX_HEAP_PLANS);
}

void process_plan_init(struct process_plan *own, struct heap_plans *plans,
                       const struct heap_plan *plan, uint64_t bias)
{
    const size_t head = offsetof(struct heap_plan, python);
    *own = (struct process_plan){.plans = plans, .plan = *plan, .bias = bias};
    own->plan.id = XXH3_64bits((const char *)plan + head, sizeof(*plan) - head);
}

bool process_plan_fits(const struct process_plan *own, const struct sample_record *record)
{
    return record->heap_kind == own->plan.kind && record->heap_plan == own->plan.id &&
           record->heap_size;
}

void process_plan_follow(struct process_plan *own, const struct sample_record *record,
                         bool lacks_frames)
{
    bool is_served =
        record->heap_kind == HEAP_LOST || (process_plan_fits(own, record) && !lacks_frames);
    if (!is_served && record->executable)
        plan_program(own, record);
    bool has_other_plan = record->heap_kind > HEAP_LOST && record->heap_plan != own->plan.id;
    if (own->pid && lacks_frames && has_other_plan && record->time > own->planned_at + TURN)
        plan_process(own, record);
    if (own->pid)
        return;
    own->needs_process = !is_served && (record->heap_kind != HEAP_NONE || !record->executable);
    if (!is_served || ++own->borrowed > MAX_BORROWED_SAMPLES) {
        plan_process(own, record);
        mark_shape(own->plans, record);
    }
}

void process_plan_withdraw(const struct process_plan *own)
{
    // By now the plan may be that of a later program with the PID.
    struct heap_plan plan;
    if (own->pid && bpf_map_lookup_elem(own->plans->maps.processes, &own->pid, &plan) == 0 &&
        plan.start_stack == own->plan.start_stack)
        bpf_map_delete_elem(own->plans->maps.processes, &own->pid);
}
