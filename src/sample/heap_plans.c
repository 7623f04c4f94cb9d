#include "sample/heap_plans.h"

#include <bpf/bpf.h>

#include "base/log.h"

void heap_plans_set(struct heap_plans *plans, pid_t pid, const struct heap_plan *plan)
{
    if (bpf_map_update_elem(plans->map, &pid, plan, BPF_ANY) == -E2BIG)
        log_once(&plans->said_full,
                 "more than %d interpreters are running; the others have only native frames",
                 MAX_HEAP_PLANS);
}

void heap_plans_remove(const struct heap_plans *plans, pid_t pid, uint64_t start_stack)
{
    struct heap_plan plan;
    if (bpf_map_lookup_elem(plans->map, &pid, &plan) == 0 && plan.start_stack == start_stack)
        bpf_map_delete_elem(plans->map, &pid);
}
