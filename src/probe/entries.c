#include "base/intern.h"
#include "probe/trace.h"

// What stays the same when the compiler repeats an instruction.
struct signature {
    uint32_t file, line, column, kind, is_in_own_loop;
};

static void doubt(struct trace *trace, enum site_doubt reason)
{
    if (trace->copy->is_optimized)
        site_add_doubt(trace->site, reason);
}

static void add_entry(struct trace *trace, uint32_t node)
{
    if (!trace_has(trace, node, MARK_ENTRY))
        vec_push(&trace->entries, node);
    trace->marks[node] |= MARK_ENTRY;
}

// A compiler may move arithmetic and loads anywhere, but these run only if the call does.
static bool has_effect(const struct trace *trace, uint32_t node)
{
    const struct instruction *instruction = flow_instruction(trace->flow, node);
    return instruction->writes_memory || instruction->kind == INSTRUCTION_CALL ||
           instruction->kind == INSTRUCTION_BRANCH || instruction->kind == INSTRUCTION_STOP ||
           instruction->kind == INSTRUCTION_INDIRECT_JUMP ||
           (instruction->kind == INSTRUCTION_JUMP && trace->flow->nodes.items[node].leaves);
}

// Lists the nodes that are reached from `start`, within `loop` if there is one, going no further
// than a node with one of the `barriers`.
static void reach(struct trace *trace, uint32_t start, const struct flow_loop *loop,
                  unsigned barriers, node_list *reached)
{
    reached->count = 0;
    vec_push(reached, start);
    trace->marks[start] |= MARK_SEEN;
    for (size_t i = 0; i < reached->count; i++) {
        if (trace_has(trace, reached->items[i], barriers))
            continue;
        VEC_FOREACH (next, &trace->flow->nodes.items[reached->items[i]].successors) {
            if (trace_has(trace, *next, MARK_SEEN) || (loop && !flow_loop_contains(loop, *next)))
                continue;
            trace->marks[*next] |= MARK_SEEN;
            vec_push(reached, *next);
        }
    }
    VEC_FOREACH (node, reached)
        trace->marks[*node] &= ~MARK_SEEN;
}

static bool entry_follows_in_line(const struct trace *trace, uint32_t node)
{
    for (size_t i = 0; node != NO_NODE && i < trace->flow->nodes.count; i++) {
        if (trace_has(trace, node, MARK_ENTRY))
            return true;
        node = flow_next_in_line(trace->flow, node);
    }
    return false;
}

static void check_for_unmarked_path(struct trace *trace, uint32_t start,
                                    const struct flow_loop *loop)
{
    AUTO_FREE node_list reached = {0};
    reach(trace, start, loop, MARK_ENTRY, &reached);
    VEC_FOREACH (node, &reached) {
        if (trace_has(trace, *node, MARK_OWN) && has_effect(trace, *node) &&
            !entry_follows_in_line(trace, *node))
            doubt(trace, DOUBT_SEVERAL_ENTRIES);
    }
}

static bool holds_entry(const struct trace *trace, const struct flow_loop *loop)
{
    VEC_FOREACH (entry, &trace->entries) {
        if (flow_loop_contains(loop, *entry))
            return true;
    }
    return false;
}

static size_t count_ways_from_outside(const struct trace *trace, uint32_t node)
{
    size_t count = flow_ways_in(trace->flow, node);
    VEC_FOREACH (loop, &trace->own_loops)
        count -= (*loop)->head == node;
    return count;
}

static void take_markers(struct trace *trace)
{
    VEC_FOREACH (marker, &trace->copy->markers) {
        if (trace_has(trace, *marker, MARK_ENTRY))
            doubt(trace, DOUBT_DUPLICATED);
        add_entry(trace, *marker);
    }
    if (trace->copy->has_lost_condition)
        doubt(trace, DOUBT_MERGED);
    check_for_unmarked_path(trace, trace->flow->entry, NULL);
    VEC_FOREACH (loop, &trace->callers_loops) {
        if (holds_entry(trace, *loop))
            continue;
        check_for_unmarked_path(trace, (*loop)->head, *loop);
    }
    // An address does not say whether a marker stands before a label or after it. Only code of
    // the copy's own, right after the label, shows that all who come there make the call.
    VEC_FOREACH (entry, &trace->entries) {
        if (count_ways_from_outside(trace, *entry) <= 1)
            continue;
        uint32_t node = *entry;
        for (size_t i = 0; node != NO_NODE && !trace_has(trace, node, MARK_OWN); i++)
            node = i < trace->flow->nodes.count ? flow_next_in_line(trace->flow, node) : NO_NODE;
        if (node == NO_NODE)
            doubt(trace, DOUBT_MERGED);
    }
}

static size_t add_first_own_nodes(struct trace *trace, uint32_t start, const struct flow_loop *loop)
{
    AUTO_FREE node_list reached = {0};
    size_t before = trace->entries.count;
    reach(trace, start, loop, MARK_OWN, &reached);
    VEC_FOREACH (node, &reached) {
        if (trace_has(trace, *node, MARK_OWN))
            add_entry(trace, *node);
    }
    return trace->entries.count - before;
}

// Code without effects that stands before a loop with the rest has been hoisted out of it.
static void disown_hoisted_code(struct trace *trace)
{
    bool is_any_in_loop = false;
    VEC_FOREACH (node, &trace->own) {
        bool is_in_loop = trace_has(trace, *node, MARK_IN_CALLERS_LOOP);
        is_any_in_loop |= is_in_loop;
    }
    if (!is_any_in_loop)
        return;
    AUTO_FREE node_list before = {0};
    reach(trace, trace->flow->entry, NULL, MARK_IN_CALLERS_LOOP, &before);
    VEC_FOREACH (node, &before) {
        if (trace_has(trace, *node, MARK_OWN) && !trace_has(trace, *node, MARK_IN_CALLERS_LOOP) &&
            has_effect(trace, *node))
            return;
    }
    VEC_FOREACH (node, &before) {
        if (!trace_has(trace, *node, MARK_IN_CALLERS_LOOP))
            trace->marks[*node] &= ~MARK_OWN;
    }
}

// After a catch, the compiler may repeat the code that follows it, and no edge leads there. The
// copy's own cleanup differs in that it comes before any call of the caller's.
static void check_for_path_from_catch(struct trace *trace)
{
    const struct flow *flow = trace->flow;
    AUTO_FREE bool *is_seen = xcalloc(flow->nodes.count, sizeof(*is_seen));
    AUTO_FREE node_list reached = {0};
    for (uint32_t node = 0; node < flow->nodes.count; node++) {
        if (flow_instruction(flow, node)->kind == INSTRUCTION_CALL &&
            !trace_has(trace, node, MARK_OWN))
            vec_push(&reached, node);
    }
    for (size_t i = 0; i < reached.count; i++) {
        uint32_t node = reached.items[i];
        if (is_seen[node] || flow->nodes.items[node].is_reachable ||
            trace_has(trace, node, MARK_ENTRY))
            continue;
        is_seen[node] = true;
        if (trace_has(trace, node, MARK_OWN) && has_effect(trace, node))
            doubt(trace, DOUBT_SEVERAL_ENTRIES);
        VEC_FOREACH (next, &flow->nodes.items[node].successors)
            vec_push(&reached, *next);
    }
}

static void take_first_own_nodes(struct trace *trace)
{
    disown_hoisted_code(trace);
    add_first_own_nodes(trace, trace->flow->entry, NULL);
    VEC_FOREACH (loop, &trace->callers_loops)
        add_first_own_nodes(trace, (*loop)->head, *loop);
    // Only an exception leads here.
    if (!trace->entries.count && trace->own.count)
        add_entry(trace, trace->own.items[0]);
    if (trace->entries.count > 1)
        doubt(trace, DOUBT_SEVERAL_ENTRIES);
}

static struct signature signature_of(const struct trace *trace, uint32_t node)
{
    const struct source_position *position = &trace->copy->positions[node];
    return (struct signature){position->file, position->line, position->column,
                              flow_instruction(trace->flow, node)->kind,
                              trace_has(trace, node, MARK_IN_OWN_LOOP)};
}

// In a loop that was unrolled, each repetition of the copy's first effect stands for one call.
static void enter_at_repetitions(struct trace *trace, struct signature first)
{
    VEC_FOREACH (entry, &trace->entries)
        trace->marks[*entry] &= ~MARK_ENTRY;
    trace->entries.count = 0;
    VEC_FOREACH (node, &trace->own) {
        struct signature signature = signature_of(trace, *node);
        if (has_effect(trace, *node) && memcmp(&signature, &first, sizeof(first)) == 0)
            add_entry(trace, *node);
    }
}

static bool has_unique_own_loop(const struct trace *trace)
{
    VEC_FOREACH (loop, &trace->own_loops) {
        size_t alike = 0;
        VEC_FOREACH (other, &trace->own_loops)
            alike += (*other)->body.count == (*loop)->body.count;
        if (alike == 1)
            return true;
    }
    return false;
}

// Without markers, one pass through the code is one call only if some effect or loop occurs just
// once.
static void check_for_repetition(struct trace *trace)
{
    if (has_unique_own_loop(trace))
        return;
    CLEANUP(intern_free) struct intern signatures = {0};
    AUTO_VEC(size_t) counts = {0};
    VEC_FOREACH (node, &trace->own) {
        struct signature signature = signature_of(trace, *node);
        if (!has_effect(trace, *node) || !signature.line)
            continue;
        uint32_t id = intern_add(&signatures, &signature, sizeof(signature));
        trace->has_repeats |= id < counts.count;
        if (id < counts.count)
            counts.items[id]++;
        else
            vec_push(&counts, 1);
    }
    if (trace->copy->are_markers_complete)
        return;
    if (!counts.count) {
        doubt(trace, DOUBT_MOVED);
        return;
    }
    VEC_FOREACH (count, &counts) {
        if (*count == 1)
            return;
    }
    doubt(trace, DOUBT_DUPLICATED);
    if (trace->copy->is_optimized && (trace->callers_loops.count || trace->copy->is_loopless) &&
        !trace->own_loops.count)
        enter_at_repetitions(trace, *(const struct signature *)intern_bytes(&signatures, 0));
}

static void check_for_vectors(struct trace *trace)
{
    bool has_call = false, has_vector = false;
    VEC_FOREACH (node, &trace->own) {
        bool is_vector = flow_instruction(trace->flow, *node)->is_vector;
        bool may_be_callers = trace_has(trace, *node, MARK_IN_CALLERS_LOOP) ||
                              trace->copy->markers.count == 0 ||
                              trace_has(trace, *node, MARK_IN_OWN_LOOP);
        has_vector |= is_vector && may_be_callers;
        has_call |= flow_instruction(trace->flow, *node)->kind == INSTRUCTION_CALL;
    }
    if (has_vector && !has_call)
        doubt(trace, DOUBT_VECTORIZED);
}

void trace_find_entries(struct trace *trace)
{
    if (trace->copy->markers.count)
        take_markers(trace);
    else
        take_first_own_nodes(trace);
    check_for_path_from_catch(trace);
    check_for_repetition(trace);
    check_for_vectors(trace);
}
