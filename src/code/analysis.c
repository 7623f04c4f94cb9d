#include "code/analysis.h"

#include <assert.h>

#include "code/trial.h"

// Compiled code takes two or three.
#define BUDGET_PER_NODE 12
#define BASE_BUDGET 4096
// Rarely run parts lie before their functions, and wait for those to be settled.
#define PASSES_OVER_UNREACHED 3
#define NEARBY_NODES 128

struct analysis {
    struct graph graph;
    struct trials trials;
    struct frame at_entry;
};

// What lies around code that no settled path leads to.
struct surroundings {
    uint32_t owner; // of the last frame since a function began, or NO_NODE
    bool follows_settled, follows_bare_jump;
    bool is_known; // all that could be settled without regard to neighbours has been
    // Of the next settled code.
    bool is_enclosed; // it has the same frame
    bool precedes_frame, precedes_function;
};

static bool starts_function(const struct node *node)
{
    return node->flags & (NODE_IS_ENTRY | NODE_IS_START);
}

static bool conclude(struct analysis *analysis, bool holds)
{
    (holds ? trial_accept : trial_reject)(&analysis->trials);
    return holds;
}

// Without a way out, the alignment of its calls tells an entry from a place inside a frame. Without
// calls either, only its neighbours do.
static bool may_be_entry(const struct analysis *analysis, uint32_t node,
                         const struct outcome *outcome, const struct surroundings *around)
{
    if (outcome->is_refuted || outcome->has_returned)
        return !outcome->is_refuted;
    if (outcome->loses_register || outcome->is_confirmed)
        return !outcome->loses_register;
    if (outcome->has_misaligned_call)
        return false;
    if (outcome->has_aligned_call || (outcome->has_switch && !outcome->leaves_with_frame))
        return true;
    const struct node *first = &analysis->graph.nodes.items[node];
    if (!outcome->has_bare_jump || outcome->has_call || outcome->leaves_with_frame ||
        first->flags & NODE_IS_TARGET || !around->is_known || around->precedes_frame)
        return false;
    struct frame frame;
    return !trials_side_entry(&analysis->trials, around->owner, AT_JUMPS, &frame) ||
           (graph_address_of(&analysis->graph, node) % FUNCTION_ALIGNMENT == 0 &&
            first[-1].flow == FLOW_PADDING);
}

static bool guess_entry(struct analysis *analysis, uint32_t node, const struct surroundings *around,
                        uint32_t *join)
{
    struct outcome outcome =
        trial_run(&analysis->trials, node, &analysis->at_entry, NO_NODE, PREMISE_ENTRY);
    *join = outcome.join;
    if (!conclude(analysis, may_be_entry(analysis, node, &outcome, around)))
        return false;
    // A switch's case in a function without a frame looks just like one.
    bool is_case = around->follows_bare_jump && !outcome.has_aligned_call &&
                   (outcome.join != NO_NODE || !around->precedes_function);
    if (!around->is_enclosed && !is_case)
        analysis->graph.nodes.items[node].flags |= NODE_IS_START;
    return true;
}

// `around` is NULL if nothing but the code itself speaks for the frame.
static bool guess_inside(struct analysis *analysis, uint32_t node, const struct frame *frame,
                         uint32_t owner, const struct surroundings *around, uint32_t *join)
{
    const struct graph *graph = &analysis->graph;
    struct outcome outcome = trial_run(&analysis->trials, node, frame, owner, PREMISE_INSIDE);
    *join = MIN(*join, outcome.join);
    bool is_likely = around && !outcome.has_misaligned_call && !graph_saves_register(graph, node) &&
                     !(graph->nodes.items[node].flags & NODE_IS_FAR_TARGET) &&
                     (around->is_enclosed || (around->follows_settled && outcome.has_call));
    is_likely &= outcome.has_call || owner == NO_NODE || !(graph->nodes.items[owner].flags & NODE_HAS_MIXED_JUMPS);
    // An i386 call has its arguments on the stack, and a handler of its exceptions does not.
    is_likely &= graph->arch->word_size == 8 || !outcome.has_call;
    return conclude(analysis, !outcome.is_refuted && (outcome.is_confirmed || is_likely));
}

static void guess(struct analysis *analysis, uint32_t node, const struct surroundings *around)
{
    struct frame frame;
    uint32_t join;
    if (guess_entry(analysis, node, around, &join))
        return;
    for (int kind = SIDE_ENTRY_COUNT; kind-- > 0;) {
        if (trials_side_entry(&analysis->trials, around->owner, kind, &frame) &&
            guess_inside(analysis, node, &frame, around->owner, around, &join))
            return;
    }
    if (join == NO_NODE || !trials_frame_at(&analysis->trials, join, &frame))
        return;
    frame_keep_lasting(&frame, analysis->graph.arch);
    guess_inside(analysis, node, &frame, analysis->graph.nodes.items[join].owner, NULL, &join);
}

// What this pass has settled is looked for only nearby, so that the searches add up to little.
static uint32_t next_settled(const struct trials *trials, uint32_t node, uint32_t *far_ahead)
{
    const uint32_t count = trials->graph->count, limit = MIN(node + NEARBY_NODES, count);
    while (node < limit && !trials_have_settled(trials, node))
        node++;
    if (node < limit)
        return node;
    for (*far_ahead = MAX(*far_ahead, node); *far_ahead < count && !trials_have_settled(trials, *far_ahead);)
        ++*far_ahead;
    return *far_ahead;
}

static void pass_over_unreached(struct analysis *analysis, int pass)
{
    bool takes_targets = pass >= PASSES_OVER_UNREACHED - 1;
    const struct trials *trials = &analysis->trials;
    const struct node *nodes = analysis->graph.nodes.items;
    const uint32_t count = analysis->graph.count;
    struct surroundings around = {.owner = NO_NODE};
    bool is_head = true;
    for (uint32_t i = 0, far_ahead = 0; i < count && trials->budget; i++) {
        const struct node *node = &nodes[i];
        if ((node->flow == FLOW_PADDING && !(node->flags & NODE_IS_TARGET)) ||
            (node->flow == FLOW_STOP && is_head))
            continue;
        if (is_head && node->flow != FLOW_INVALID && !trials_have_settled(trials, i) &&
            !(node->flags & (NODE_IS_ENTRY | NODE_IS_CHILD | (takes_targets ? 0 : NODE_IS_TARGET)))) {
            uint32_t ahead = next_settled(trials, i, &far_ahead);
            around.is_known = pass > 0;
            around.precedes_frame = nodes[ahead].owner != NO_NODE;
            around.precedes_function = starts_function(&nodes[ahead]);
            around.is_enclosed = around.precedes_frame && nodes[ahead].owner == around.owner;
            guess(analysis, i, &around);
        }
        if (starts_function(node))
            around = (struct surroundings){.owner = NO_NODE};
        around.follows_settled = trials_have_settled(trials, i);
        if (around.follows_settled && node->owner != NO_NODE)
            around.owner = node->owner;
        else if (around.follows_settled && node->flow == FLOW_INDIRECT_JUMP &&
                 !(node->flags & NODE_LEAVES))
            around.follows_bare_jump = true;
        is_head = !node_goes_on(node);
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
static void mark_far_targets(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    AUTO_FREE uint32_t *functions = xcalloc(graph->count + 1, sizeof(*functions));
    AUTO_FREE bool *is_head = xcalloc(graph->count + 1, sizeof(*is_head));
    for (uint32_t i = 0, function = 0; i < graph->count; i++) {
        functions[i] = function += starts_function(&nodes[i]);
        is_head[i + 1] = nodes[i].flow == FLOW_PADDING ? is_head[i] : !node_goes_on(&nodes[i]);
    }
    for (uint32_t i = 0; i < graph->count; i++) {
        uint32_t target = nodes[i].target;
        if (flow_is_call(nodes[i].flow) || target == NO_NODE || !is_head[target] ||
            functions[target] == functions[i] || nodes[target].owner != NO_NODE)
            continue;
        nodes[target].flags |= NODE_IS_START;
    }
    for (uint32_t i = 0, last_owner = NO_NODE; i < graph->count; i++) {
        uint32_t owner = nodes[i].owner;
        if (!is_head[i] || owner == NO_NODE || owner == last_owner)
            continue;
        bool was_apart = last_owner != NO_NODE && functions[last_owner] != functions[i];
        if (functions[owner] != functions[i] && (!was_apart || functions[owner] != functions[last_owner]))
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
    frame_at_entry(&analysis->at_entry, program->arch);
    analysis->trials =
        (struct trials){.graph = graph, .budget = BASE_BUDGET + BUDGET_PER_NODE * graph->count};
    for (uint32_t i = 0; i < graph->count; i++) {
        if (graph->nodes.items[i].flags & NODE_IS_ENTRY)
            conclude(analysis,
                     !trial_run(&analysis->trials, i, &analysis->at_entry, NO_NODE, PREMISE_CALLED)
                          .is_refuted);
    }
    for (int pass = 0; pass <= PASSES_OVER_UNREACHED; pass++)
        pass_over_unreached(analysis, pass);
    drop_disputed(graph);
    for (uint32_t i = 0; i < graph->count; i++) {
        if (!trials_have_settled(&analysis->trials, i))
            graph->nodes.items[i].owner = NO_NODE;
    }
    mark_far_targets(graph);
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
            .starts_function = starts_function(node),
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
