#include "probe/points.h"
#include "probe/trace.h"

static void mark_ranges(struct trace *trace, const range_list *ranges, unsigned mark)
{
    const struct flow *flow = trace->flow;
    VEC_FOREACH (range, ranges) {
        for (uint32_t node = flow_node_from(flow, range->start);
             node < flow->nodes.count && flow_instruction(flow, node)->address < range->end; node++)
            trace->marks[node] |= mark;
    }
}

static bool is_filler(const struct trace *trace, uint32_t node)
{
    const struct source_position *position = &trace->copy->positions[node];
    enum instruction_kind kind = flow_instruction(trace->flow, node)->kind;
    return kind == INSTRUCTION_PADDING ||
           ((kind == INSTRUCTION_PLAIN || kind == INSTRUCTION_JUMP) &&
            (!position->line || !position->starts_row));
}

// A loop is the function's own unless the caller decides, calls or stores something in it. Other
// instructions of the caller's leave that open.
static void classify_loop(struct trace *trace, const struct flow_loop *loop)
{
    bool holds_copy = false, is_callers = trace->copy->is_loopless, is_mixed = false;
    VEC_FOREACH (node, &trace->own)
        holds_copy = holds_copy || flow_loop_contains(loop, *node);
    VEC_FOREACH (node, &trace->copy->markers)
        holds_copy = holds_copy || flow_loop_contains(loop, *node);
    if (!holds_copy)
        return;
    for (size_t i = 0; i < loop->body.count && !is_callers; i++) {
        uint32_t node = loop->body.items[i];
        if (trace_has(trace, node, MARK_OWN) || is_filler(trace, node))
            continue;
        const struct instruction *instruction = flow_instruction(trace->flow, node);
        is_mixed = true;
        is_callers =
            !trace->copy->is_optimized || instruction->writes_memory ||
            (instruction->kind != INSTRUCTION_PLAIN && instruction->kind != INSTRUCTION_JUMP);
    }
    // A marker that is passed in each round, and not just on the way in, settles it.
    VEC_FOREACH (node, &trace->copy->markers)
        is_callers = is_callers || (*node != loop->head && flow_loop_contains(loop, *node));
    bool is_entered_at_head = !trace->copy->markers.count;
    VEC_FOREACH (node, &trace->copy->markers)
        is_entered_at_head |= *node == loop->head;
    if (is_mixed && !is_callers && is_entered_at_head) {
        site_add_doubt(trace->site, DOUBT_LOOP);
        is_callers = true;
    }
    vec_push(is_callers ? &trace->callers_loops : &trace->own_loops, loop);
    if (is_callers)
        trace->marks[loop->head] |= MARK_CALLERS_HEAD;
    VEC_FOREACH (node, &loop->body)
        trace->marks[*node] |= is_callers ? MARK_IN_CALLERS_LOOP : MARK_IN_OWN_LOOP;
}

static bool closes_own_loop(const struct trace *trace, uint32_t from, uint32_t to)
{
    VEC_FOREACH (loop, &trace->own_loops) {
        if ((*loop)->latch == from && (*loop)->head == to)
            return true;
    }
    return false;
}

// Whether a call that is open at `from` can still be open at `to`.
static bool continues_call(const struct trace *trace, uint32_t from, uint32_t to)
{
    if (trace_has(trace, to, MARK_ENTRY | MARK_CALLERS_HEAD))
        return closes_own_loop(trace, from, to);
    return trace_has(trace, to, MARK_OWN | MARK_IN_OWN_LOOP) ||
           flow_instruction(trace->flow, to)->kind != INSTRUCTION_CALL;
}

// A call lasts from an entry for as long as more of the copy's code can follow.
static void mark_calls(struct trace *trace, node_list *in_call)
{
    AUTO_FREE node_list after = {0};
    vec_append(&after, trace->entries.items, trace->entries.count);
    for (size_t i = 0; i < after.count; i++) {
        uint32_t node = after.items[i];
        trace->marks[node] |= MARK_AFTER_ENTRY;
        if (trace_has(trace, node, MARK_OWN | MARK_ENTRY)) {
            trace->marks[node] |= MARK_IN_CALL;
            vec_push(in_call, node);
        }
        VEC_FOREACH (next, &trace->flow->nodes.items[node].successors) {
            if (!trace_has(trace, *next, MARK_AFTER_ENTRY | MARK_ENTRY) &&
                continues_call(trace, node, *next)) {
                trace->marks[*next] |= MARK_AFTER_ENTRY;
                vec_push(&after, *next);
            }
        }
    }
    for (size_t i = 0; i < in_call->count; i++) {
        uint32_t node = in_call->items[i];
        VEC_FOREACH (from, &trace->flow->nodes.items[node].predecessors) {
            if (trace_has(trace, *from, MARK_AFTER_ENTRY) &&
                !trace_has(trace, *from, MARK_IN_CALL) && continues_call(trace, *from, node)) {
                trace->marks[*from] |= MARK_IN_CALL;
                vec_push(in_call, *from);
            }
        }
    }
}

static bool is_own_loop_head(const struct trace *trace, uint32_t node)
{
    VEC_FOREACH (loop, &trace->own_loops) {
        if ((*loop)->head == node)
            return true;
    }
    return false;
}

static bool leads_only_onward(const struct trace *trace, uint32_t node)
{
    const struct flow_node *from = &trace->flow->nodes.items[node];
    uint32_t before = flow_previous_in_line(trace->flow, node);
    return from->successors.count == 1 && !from->leaves &&
           from->instruction.kind != INSTRUCTION_CALL && !trace_has(trace, node, MARK_IN_CALL) &&
           (from->instruction.is_probeable ||
            (before != NO_NODE && flow_instruction(trace->flow, before)->is_probeable));
}

// A probe on a loop's head would fire in every round, so it stands on the ways in where it can.
static void add_loop_head_entry(struct trace *trace, const struct code *code, uint32_t head)
{
    AUTO_FREE node_list ways_in = {0};
    bool can_move = head != trace->flow->entry;
    VEC_FOREACH (from, &trace->flow->nodes.items[head].predecessors) {
        if (closes_own_loop(trace, *from, head) || !trace->flow->nodes.items[*from].is_reachable)
            continue;
        vec_push(&ways_in, *from);
        can_move &= leads_only_onward(trace, *from);
    }
    can_move &= ways_in.count > 0;
    VEC_FOREACH (from, &ways_in) {
        enum point_role role =
            trace_has(trace, *from, MARK_IN_CALL) ? POINT_LAST_EXIT : POINT_RESET;
        site_add_point(trace->site, code, trace->flow, *from, can_move ? POINT_ENTRY : role);
    }
    if (!can_move)
        site_add_point(trace->site, code, trace->flow, head, POINT_GUARDED_ENTRY);
}

static void add_exits(struct trace *trace, const struct code *code, uint32_t node)
{
    const struct flow_node *from = &trace->flow->nodes.items[node];
    bool is_own = trace_has(trace, node, MARK_OWN);
    if (from->leaves && is_own)
        site_add_departure(trace->site, code, trace->flow, node);
    else if (from->leaves)
        site_add_last_exit(trace->site, code, trace->flow, node);
    if (from->is_guessed)
        site_add_doubt(trace->site, DOUBT_UNDECODED);
    VEC_FOREACH (next, &from->successors) {
        bool begins_anew = trace_has(trace, *next, MARK_ENTRY) && !is_own_loop_head(trace, *next);
        if (begins_anew || !trace_has(trace, *next, MARK_IN_CALL))
            site_add_point(trace->site, code, trace->flow, *next, POINT_EXIT);
    }
}

static bool follows_branch(const struct trace *trace, uint32_t node)
{
    for (size_t i = 0; i < trace->flow->nodes.count; i++) {
        uint32_t before = flow_previous_in_line(trace->flow, node);
        if (before == NO_NODE)
            break;
        if (flow_instruction(trace->flow, before)->writes_memory)
            return false;
        node = before;
    }
    VEC_FOREACH (from, &trace->flow->nodes.items[node].predecessors) {
        if (flow_instruction(trace->flow, *from)->kind == INSTRUCTION_BRANCH)
            return true;
    }
    return false;
}

static struct copy_evidence gather_evidence(const struct trace *trace)
{
    struct copy_evidence evidence = {.is_optimized = trace->copy->is_optimized,
                                     .has_own_loop = trace->own_loops.count,
                                     .has_repeats = trace->has_repeats,
                                     .has_no_code = !trace->own.count};
    VEC_FOREACH (entry, &trace->entries) {
        evidence.begins_with_own_loop |= is_own_loop_head(trace, *entry);
        evidence.begins_at_join |= flow_ways_in(trace->flow, *entry) > 1;
        evidence.follows_branch |= !trace->copy->markers.count && follows_branch(trace, *entry);
    }
    VEC_FOREACH (node, &trace->own) {
        uint32_t line = trace->copy->positions[*node].line;
        if (line && !trace_has(trace, *node, MARK_NESTED) &&
            (!evidence.first_line || line < evidence.first_line))
            evidence.first_line = line;
    }
    return evidence;
}

static void choose_shown_node(const struct trace *trace, const struct code *code)
{
    uint32_t best = trace->entries.count ? trace->entries.items[0] : NO_NODE;
    int best_score = 0;
    VEC_FOREACH (node, &trace->own) {
        int score = 1 + 2 * !trace_has(trace, *node, MARK_NESTED) +
                    (trace->copy->positions[*node].line != 0);
        if (score > best_score) {
            best = *node;
            best_score = score;
        }
    }
    if (best != NO_NODE)
        elf_file_offset_of(code->file, flow_instruction(trace->flow, best)->address,
                           &trace->site->shown_offset);
}

struct copy_evidence inlined_copy_trace(const struct inlined_copy *copy, const struct code *code,
                                        struct probe_site *site)
{
    const struct flow *flow = copy->flow;
    AUTO_FREE uint16_t *marks = xcalloc(flow->nodes.count, sizeof(*marks));
    struct trace trace = {.copy = copy, .flow = flow, .site = site, .marks = marks};
    mark_ranges(&trace, &copy->ranges, MARK_OWN);
    mark_ranges(&trace, &copy->nested_ranges, MARK_NESTED);
    for (uint32_t node = 0; node < flow->nodes.count; node++) {
        // Alignment before the next piece of code falls into whatever range came last.
        if (copy->is_optimized && flow_instruction(flow, node)->kind == INSTRUCTION_PADDING)
            marks[node] &= ~MARK_OWN;
        if (marks[node] & MARK_OWN)
            vec_push(&trace.own, node);
    }
    VEC_FOREACH (loop, &flow->loops)
        classify_loop(&trace, loop);
    trace_find_entries(&trace);

    AUTO_FREE node_list in_call = {0};
    mark_calls(&trace, &in_call);
    VEC_FOREACH (entry, &trace.entries) {
        if (is_own_loop_head(&trace, *entry))
            add_loop_head_entry(&trace, code, *entry);
        else
            site_add_point(site, code, flow, *entry, POINT_ENTRY);
    }
    VEC_FOREACH (node, &in_call)
        add_exits(&trace, code, *node);
    if (flow->is_incomplete || !trace.entries.count)
        site_add_doubt(site, DOUBT_UNDECODED);
    choose_shown_node(&trace, code);

    struct copy_evidence evidence = gather_evidence(&trace);
    vec_free(&trace.own);
    vec_free(&trace.entries);
    vec_free(&trace.own_loops);
    vec_free(&trace.callers_loops);
    return evidence;
}
