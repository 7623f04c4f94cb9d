#include "probe/points.h"

#define MAX_SLIDE 64
// Each one costs a probe on every return of a function that others may call far more often.
#define MAX_TAIL_CALLEES 8
// Go compares the stack pointer with its limit within the first few instructions.
#define GO_STACK_CHECK_LENGTH 8

static uint32_t slide(const struct flow *flow, uint32_t node,
                      uint32_t (*step)(const struct flow *, uint32_t))
{
    for (int i = 0; i < MAX_SLIDE && node != NO_NODE; i++, node = step(flow, node)) {
        if (flow_instruction(flow, node)->is_probeable)
            return node;
    }
    return NO_NODE;
}

// A Go function whose stack is too small, or that is asked to yield, starts over. Its call begins
// once it is past that check.
static uint32_t skip_go_stack_check(const struct flow *flow)
{
    uint32_t start = flow->entry;
    VEC_FOREACH (loop, &flow->loops) {
        for (uint32_t node = flow->entry;
             loop->head == flow->entry && node < flow->entry + GO_STACK_CHECK_LENGTH &&
             flow_loop_contains(loop, node);
             node++) {
            if (flow_instruction(flow, node)->kind == INSTRUCTION_BRANCH &&
                node + 1 < flow->nodes.count && !flow_loop_contains(loop, node + 1))
                start = node + 1;
        }
    }
    return start;
}

static uint32_t start_of_call(const struct code *code, const struct flow *flow)
{
    return code->is_go ? skip_go_stack_check(flow) : flow->entry;
}

static bool add_point(struct probe_site *site, const struct code *code, const struct flow *flow,
                      uint32_t node, enum point_role role)
{
    uint32_t chosen = slide(flow, node, flow_next_in_line);
    if (chosen == NO_NODE)
        chosen = slide(flow, node, flow_previous_in_line);
    if (chosen == NO_NODE)
        return false;
    struct probe_point point = {.address = flow_instruction(flow, chosen)->address, .role = role};
    // These need no CFI, which hand-written code may lack.
    bool is_boundary = chosen == flow->entry || chosen == start_of_call(code, flow) ||
                       flow->nodes.items[chosen].leaves;
    point.frame = code_frame_rule(code, point.address);
    if (is_boundary && point.frame.base == FRAME_UNKNOWN)
        point.frame = code_boundary_frame_rule(code);
    if (!elf_file_offset_of(code->file, point.address, &point.offset))
        return false;
    vec_push(&site->points, point);
    return true;
}

void site_add_point(struct probe_site *site, const struct code *code, const struct flow *flow,
                    uint32_t node, enum point_role role)
{
    if (add_point(site, code, flow, node, role) || role == POINT_RESET)
        return;
    // An exit only acts on an open call, so it may as well stand a little further on.
    const struct flow_node *stuck = &flow->nodes.items[node];
    bool is_placed = role == POINT_EXIT && !stuck->leaves;
    VEC_FOREACH (next, &stuck->successors)
        is_placed = is_placed && add_point(site, code, flow, *next, role);
    if (!is_placed)
        site_add_doubt(site, DOUBT_UNPROBEABLE);
}

static int compare_points(const void *a, const void *b)
{
    const struct probe_point *left = a, *right = b;
    if (left->address != right->address)
        return COMPARE(left->address, right->address);
    return COMPARE(left->role, right->role);
}

void site_finish_points(struct probe_site *site)
{
    vec_sort(&site->points, compare_points);
    size_t kept = 0;
    bool is_frame_known = true;
    VEC_FOREACH (point, &site->points) {
        is_frame_known &= point->frame.base != FRAME_UNKNOWN;
        if (!kept || compare_points(point, &site->points.items[kept - 1]) != 0)
            site->points.items[kept++] = *point;
    }
    site->points.count = kept;
    VEC_FOREACH (point, &site->points) {
        if (!is_frame_known)
            point->frame = (struct frame_rule){.base = FRAME_UNKNOWN};
    }
}

bool site_add_last_exit(struct probe_site *site, const struct code *code, const struct flow *flow,
                        uint32_t node)
{
    const struct instruction *instruction = flow_instruction(flow, node);
    // A probe on a branch would also end the calls that do not take it. A jump with the frame still
    // up leads to a cold part that has no symbol.
    if (instruction->kind == INSTRUCTION_BRANCH ||
        (instruction->kind == INSTRUCTION_JUMP && code_has_frame(code, instruction->address)))
        return false;
    site_add_point(site, code, flow, node, POINT_LAST_EXIT);
    return true;
}

// What cannot be reached may be data, such as a table in hand-written code.
static bool is_departure(const struct flow_node *node)
{
    return node->leaves && node->is_reachable;
}

static void add_departure(struct probe_site *site, const struct code *code, const struct flow *flow,
                          uint32_t node, address_list *followed);

// A return probe would see the end of any tail call, but it changes the return address, which
// breaks Go, C++ exceptions and coroutines. The callee's own returns have the same frame address.
static bool follow_tail_call(struct probe_site *site, const struct code *code, uint64_t target,
                             address_list *followed)
{
    VEC_FOREACH (address, followed) {
        if (*address == target)
            return true;
    }
    const struct code_symbol *callee = code_symbol_at(code, target);
    if (!callee || followed->count == MAX_TAIL_CALLEES)
        return false;
    CLEANUP(flow_outline_free) struct flow_outline outline = {0};
    code_symbol_ranges(code, callee, &outline.ranges);
    CLEANUP(flow_freep) struct flow *flow = flow_new(code, &outline);
    if (!flow)
        return false;
    VEC_FOREACH (node, &flow->nodes) {
        if (node->instruction.kind == INSTRUCTION_UNKNOWN)
            return false;
    }
    vec_push(followed, target);
    for (uint32_t i = 0; i < flow->nodes.count; i++) {
        if (is_departure(&flow->nodes.items[i]))
            add_departure(site, code, flow, i, followed);
    }
    return true;
}

static void add_departure(struct probe_site *site, const struct code *code, const struct flow *flow,
                          uint32_t node, address_list *followed)
{
    const struct instruction *instruction = flow_instruction(flow, node);
    bool is_direct =
        instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH;
    if (is_direct && follow_tail_call(site, code, instruction->target, followed))
        return;
    if (site_add_last_exit(site, code, flow, node))
        site->has_tail_call |= instruction->kind != INSTRUCTION_RETURN;
}

void site_add_departure(struct probe_site *site, const struct code *code, const struct flow *flow,
                        uint32_t node)
{
    AUTO_FREE address_list followed = {0};
    add_departure(site, code, flow, node, &followed);
}

void site_add_function_points(struct probe_site *site, const struct code *code,
                              const struct flow *flow)
{
    uint32_t start = start_of_call(code, flow);
    bool is_loop_head = flow_ways_in(flow, start) > 1;
    site_add_point(site, code, flow, start, is_loop_head ? POINT_GUARDED_ENTRY : POINT_ENTRY);
    AUTO_FREE address_list followed = {0};
    for (uint32_t i = 0; i < flow->nodes.count; i++) {
        const struct flow_node *node = &flow->nodes.items[i];
        if (is_departure(node))
            add_departure(site, code, flow, i, &followed);
        if (node->instruction.kind == INSTRUCTION_UNKNOWN)
            site_add_doubt(site, DOUBT_UNDECODED);
    }
    // Calls that lead back to the function share one frame, so only the last is paired.
    VEC_FOREACH (callee, &followed) {
        if (*callee == flow_instruction(flow, flow->entry)->address)
            site_add_doubt(site, DOUBT_RECURSION);
    }
}
