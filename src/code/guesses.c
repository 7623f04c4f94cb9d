#include "code/guesses.h"

// Rarely run parts lie before their functions, and wait for those to be settled. The last two
// passes also start where only unsettled code jumps to.
#define PASSES 4
#define HANDLER_PROLOGUE 4
#define NEARBY_NODES 128

// What lies around code that no settled path leads to.
struct surroundings {
    uint32_t owner;    // of the last frame since a function began, or NO_NODE
    uint32_t function; // where that began
    bool follows_settled, follows_bare_jump;
    bool is_known; // all that could be settled without regard to neighbours has been
    // Of the next settled code.
    bool is_enclosed; // it has the same frame
    bool precedes_frame, precedes_function;
};

// Without a way out, the alignment of its calls tells an entry from a place inside a frame. Without
// calls either, only its neighbours do.
static bool may_be_entry(const struct trials *trials, uint32_t node, const struct outcome *outcome,
                         const struct surroundings *around)
{
    if (outcome->is_refuted || outcome->has_returned)
        return !outcome->is_refuted;
    if (outcome->loses_register || outcome->is_confirmed)
        return !outcome->loses_register;
    if (outcome->has_misaligned_call)
        return false;
    if (outcome->has_aligned_call || (outcome->has_switch && !outcome->leaves_with_frame))
        return true;
    const struct node *first = &trials->graph->nodes.items[node];
    if (!outcome->has_bare_jump || outcome->has_call || outcome->leaves_with_frame ||
        first->flags & NODE_IS_TARGET || !around->is_known || around->precedes_frame)
        return false;
    struct frame frame;
    return !trials_side_entry(trials, around->owner, AT_JUMPS, &frame) ||
           (graph_address_of(trials->graph, node) % FUNCTION_ALIGNMENT == 0 &&
            first[-1].flow == FLOW_PADDING);
}

static bool guess_entry(struct trials *trials, uint32_t node, const struct surroundings *around,
                        uint32_t *join)
{
    struct frame at_entry;
    frame_at_entry(&at_entry, trials->graph->arch);
    struct outcome outcome = trial_run(trials, node, &at_entry, NO_NODE, PREMISE_ENTRY);
    *join = outcome.join;
    if (!trial_conclude(trials, may_be_entry(trials, node, &outcome, around)))
        return false;
    // A switch's case in a function without a frame looks just like one.
    bool is_case = around->follows_bare_jump && !outcome.has_aligned_call &&
                   (outcome.join != NO_NODE || !around->precedes_function);
    if (!around->is_enclosed && !is_case)
        trials->graph->nodes.items[node].flags |= NODE_IS_START;
    return true;
}

// An exception handler gets its exception in the first register, and soon puts that away.
static bool takes_exception(const struct graph *graph, uint32_t node)
{
    const struct node *nodes = graph->nodes.items;
    for (uint32_t i = node; i < node + HANDLER_PROLOGUE && nodes[i].flow == FLOW_NEXT; i++) {
        const struct move *move = graph->moves.items + nodes[i].first_move;
        if (nodes[i + 1].first_move > nodes[i].first_move &&
            (move->kind == MOVE_STORE ? move->reg : move->base) == 0)
            return true;
    }
    return false;
}

// Among the rarely run parts of many functions, code may as well begin the next part. But where a
// handler does that, it has padding before it.
static bool continues_function(const struct graph *graph, uint32_t node,
                               const struct surroundings *around)
{
    bool is_apart = around->owner < around->function || around->owner > node;
    return around->follows_settled &&
           (!is_apart ||
            (graph->nodes.items[node - 1].flow != FLOW_PADDING && takes_exception(graph, node)));
}

// `around` is NULL if nothing but the code itself speaks for the frame.
static bool guess_inside(struct trials *trials, uint32_t node, const struct frame *frame,
                         uint32_t owner, const struct surroundings *around, uint32_t *join)
{
    const struct graph *graph = trials->graph;
    struct outcome outcome = trial_run(trials, node, frame, owner, PREMISE_INSIDE);
    *join = MIN(*join, outcome.join);
    bool is_likely =
        around && !outcome.has_misaligned_call && !graph_saves_register(graph, node) &&
        !(graph->nodes.items[node].flags & NODE_IS_FAR_TARGET) &&
        (around->is_enclosed || (continues_function(graph, node, around) && outcome.has_call));
    is_likely &= outcome.has_call || owner == NO_NODE ||
                 !(graph->nodes.items[owner].flags & NODE_HAS_MIXED_JUMPS);
    // An i386 call has its arguments on the stack, and a handler of its exceptions does not.
    // Code that goes on by a switch is another of its cases.
    is_likely &= graph->arch->word_size == 8 || !outcome.has_call || outcome.has_switch;
    return trial_conclude(trials, !outcome.is_refuted && (outcome.is_confirmed || is_likely));
}

static void guess(struct trials *trials, uint32_t node, const struct surroundings *around)
{
    struct frame frame;
    uint32_t join;
    if (guess_entry(trials, node, around, &join))
        return;
    for (int kind = SIDE_ENTRY_COUNT; kind-- > 0;) {
        if (trials_side_entry(trials, around->owner, kind, &frame) &&
            guess_inside(trials, node, &frame, around->owner, around, &join))
            return;
    }
    if (join == NO_NODE || !trials_frame_at(trials, join, &frame))
        return;
    frame_keep_lasting(&frame, trials->graph->arch);
    guess_inside(trials, node, &frame, trials->graph->nodes.items[join].owner, NULL, &join);
}

// What this pass has settled is looked for only nearby, so that the searches add up to little.
static uint32_t next_settled(const struct trials *trials, uint32_t node, uint32_t *far_ahead)
{
    const uint32_t count = trials->graph->count, limit = MIN(node + NEARBY_NODES, count);
    while (node < limit && !trials_have_settled(trials, node))
        node++;
    if (node < limit)
        return node;
    for (*far_ahead = MAX(*far_ahead, node);
         *far_ahead < count && !trials_have_settled(trials, *far_ahead);)
        ++*far_ahead;
    return *far_ahead;
}

static void pass_over_unreached(struct trials *trials, int pass)
{
    bool takes_targets = pass >= PASSES - 2;
    const struct node *nodes = trials->graph->nodes.items;
    const uint32_t count = trials->graph->count;
    struct surroundings around = {.owner = NO_NODE};
    bool is_head = true;
    for (uint32_t i = 0, far_ahead = 0; i < count && trials->budget; i++) {
        const struct node *node = &nodes[i];
        if ((node->flow == FLOW_PADDING && !(node->flags & NODE_IS_TARGET)) ||
            (node->flow == FLOW_STOP && is_head))
            continue;
        if (is_head && node->flow != FLOW_INVALID && !trials_have_settled(trials, i) &&
            !(node->flags &
              (NODE_IS_ENTRY | NODE_IS_CHILD | (takes_targets ? 0 : NODE_IS_TARGET)))) {
            uint32_t ahead = next_settled(trials, i, &far_ahead);
            around.is_known = pass > 0;
            around.precedes_frame = nodes[ahead].owner != NO_NODE;
            around.precedes_function = node_starts_function(&nodes[ahead]);
            around.is_enclosed = around.precedes_frame && nodes[ahead].owner == around.owner;
            guess(trials, i, &around);
        }
        if (node_starts_function(node))
            around = (struct surroundings){.owner = NO_NODE, .function = i};
        bool is_settled = trials_have_settled(trials, i);
        if (is_settled && node->owner != NO_NODE)
            around.owner = node->owner;
        else if (is_settled && node->flow == FLOW_INDIRECT_JUMP && !(node->flags & NODE_LEAVES))
            around.follows_bare_jump = true;
        around.follows_settled = is_settled;
        is_head = !node_goes_on(node);
    }
}

void guess_unreached(struct trials *trials)
{
    for (int pass = 0; pass < PASSES; pass++)
        pass_over_unreached(trials, pass);
}
