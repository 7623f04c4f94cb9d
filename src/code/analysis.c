#include "code/analysis.h"

#include <assert.h>

#include "code/guesses.h"

// Compiled code takes two or three.
#define BUDGET_PER_NODE 12
#define BASE_BUDGET 4096

struct analysis {
    struct graph graph;
    struct trials trials;
};

static void settle_called(struct trials *trials)
{
    struct frame at_entry;
    frame_at_entry(&at_entry, trials->graph->arch);
    for (uint32_t i = 0; i < trials->graph->count; i++) {
        if (trials->graph->nodes.items[i].flags & NODE_IS_ENTRY)
            trial_conclude(trials,
                           !trial_run(trials, i, &at_entry, NO_NODE, PREMISE_CALLED).is_refuted);
    }
}

// Where no return settles a dispute, neither side is known to be right.
static void drop_disputed(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    for (uint32_t i = 0; i < graph->count; i++) {
        if (!(nodes[i].flags & NODE_IS_DISPUTED))
            continue;
        uint32_t first = i;
        while (node_goes_on(&nodes[i]))
            i++;
        if (nodes[i].flow != FLOW_RETURN && nodes[i].flow != FLOW_JUMP) {
            while (first <= i)
                nodes[first++].trial = 0;
        }
    }
}

// A jump from another function to code that nothing falls into is a tail call, or leads to a part
// that the compiler has set apart.
static void mark_far_starts(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    AUTO_FREE uint32_t *functions = xcalloc(graph->count + 1, sizeof(*functions));
    AUTO_FREE bool *is_head = xcalloc(graph->count + 1, sizeof(*is_head));
    for (uint32_t i = 0, function = 0; i < graph->count; i++) {
        functions[i] = function += node_starts_function(&nodes[i]);
        is_head[i + 1] = nodes[i].flow == FLOW_PADDING ? is_head[i] : !node_goes_on(&nodes[i]);
    }
    for (uint32_t i = 0; i < graph->count; i++) {
        uint32_t target = nodes[i].target;
        if (!node_jumps_within(&nodes[i]) || !is_head[target] ||
            functions[target] == functions[i] || nodes[target].owner != NO_NODE)
            continue;
        nodes[target].flags |= NODE_IS_START;
    }
    for (uint32_t i = 0, last_owner = NO_NODE; i < graph->count; i++) {
        uint32_t owner = nodes[i].owner;
        if (!is_head[i] || owner == NO_NODE || owner == last_owner)
            continue;
        bool was_apart = last_owner != NO_NODE && functions[last_owner] != functions[i];
        if (functions[owner] != functions[i] &&
            (!was_apart || functions[owner] != functions[last_owner]))
            nodes[i].flags |= NODE_IS_START;
        last_owner = owner;
    }
}

struct analysis *analysis_new(const struct program *program, uint64_t start, uint64_t end)
{
    assert(start >= program->address && end - start <= MAX_ANALYSIS_SIZE &&
           end - program->address <= program->bytes.size);
    struct analysis *analysis = NEW(struct analysis);
    struct graph *graph = &analysis->graph;
    graph_build(graph, program, start, end);
    analysis->trials =
        (struct trials){.graph = graph, .budget = BASE_BUDGET + BUDGET_PER_NODE * graph->count};
    settle_called(&analysis->trials);
    guess_unreached(&analysis->trials);
    drop_disputed(graph);
    for (uint32_t i = 0; i < graph->count; i++) {
        if (!trials_have_settled(&analysis->trials, i))
            graph->nodes.items[i].owner = NO_NODE;
    }
    mark_far_starts(graph);
    return analysis;
}

void analysis_free(struct analysis *analysis)
{
    if (!analysis)
        return;
    trials_free(&analysis->trials);
    graph_free(&analysis->graph);
    free(analysis);
}

uint64_t analysis_end(const struct analysis *analysis)
{
    return graph_address_of(&analysis->graph, analysis->graph.count);
}

void analysis_visit(const struct analysis *analysis,
                    void (*visit)(void *context, const struct analyzed_instruction *instruction),
                    void *context)
{
    const struct graph *graph = &analysis->graph;
    struct frame frame;
    uint32_t frame_id = 0;
    bool has_changed = true, was_known = false;
    for (uint32_t i = 0; i < graph->count; i++) {
        const struct node *node = &graph->nodes.items[i];
        bool is_known = trials_have_settled(&analysis->trials, i);
        if (is_known && node->frame && node->frame != frame_id) {
            trials_frame_at(&analysis->trials, i, &frame);
            frame_id = node->frame;
            has_changed = true;
        }
        bool is_call = is_known && flow_is_call(node->flow);
        bool call_has_changed = is_call && node_run(graph, i, &frame);
        struct analyzed_instruction instruction = {
            .address = graph_address_of(graph, i),
            .end = graph_address_of(graph, i + 1),
            .flow = node->flow,
            .starts_function = node_starts_function(node),
            .starts_thread = node->flags & NODE_IS_CHILD,
            .frame = is_known ? &frame : NULL,
            .has_changed = has_changed || call_has_changed || is_known != was_known,
        };
        visit(context, &instruction);
        was_known = is_known;
        has_changed = is_known && (is_call ? node_return_from_call : node_run)(graph, i, &frame);
        frame_id = has_changed || call_has_changed ? 0 : frame_id;
    }
}
