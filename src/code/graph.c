#include "code/graph.h"

#include "code/jit_habits.h"

// Of callees' instructions: this many, and one for each byte of the stretch.
#define BASE_CALLEE_BUDGET 4096
// The code around an excerpt is searched for jumps into it, so far on either side.
#define MAX_SEARCHED_SIZE (64 * MIB)
// Between clone and its branch, the call of the thread's function, and exit.
#define MAX_CLONE_STEP 8

// Linkers fill the room between sections with zeros, whose number may be odd.
static bool skip_zeros(const struct graph *graph, struct effect_reader *reader, uint64_t end,
                       struct effects *at)
{
    const struct program *program = reader->program;
    const struct node *last = graph->count ? &graph->nodes.items[graph->count - 1] : NULL;
    uint64_t from = reader->address;
    if (last && node_goes_on(last) && last->flow != FLOW_PADDING &&
        !jit_has_data_at(program, from, true))
        return false;
    while (reader->address < end) {
        if (jit_has_data_at(program, reader->address, false))
            reader->address = MIN(roundup(reader->address + 1, sizeof(uint64_t)), end);
        else if (!program->bytes.data[reader->address - program->address])
            reader->address++;
        else
            break;
    }
    reader->address -= (reader->address - from) % program->arch->instruction_alignment;
    // After padding, one zero may begin an instruction.
    if (last && last->flow == FLOW_PADDING && reader->address - from == 1)
        reader->address = from;
    if (reader->address == from)
        return false;
    *at = (struct effects){.flow = FLOW_STOP};
    return true;
}

static void describe_transfer(struct node *node, const struct effects *at, struct callees *callees,
                              uint64_t start, uint64_t end)
{
    const struct program *program = callees->program;
    bool is_direct = at->flow != FLOW_INDIRECT_CALL && at->flow != FLOW_INDIRECT_JUMP;
    bool is_inside = is_direct && at->target >= start && at->target < end;
    if (flow_is_call(at->flow)) {
        struct callee callee = callees_examine(callees, at);
        node->callee = callee.kind;
        bool tells_address = callee.kind == CALLEE_TELLS_ADDRESS;
        node->target = tells_address ? 0 : callee.detail;
        node->clobbered = tells_address ? 1U << callee.detail
                                        : ~(program->arch->callee_saved | 1U << program->arch->sp);
        node->flags |= callee.kind == CALLEE_NEVER_RETURNS ? NODE_IS_CUT : 0;
    } else if (!is_direct && at->target) {
        bool binds = at->target == program->offset_table + 2 * (uint64_t)program->arch->word_size;
        node->flags |= binds ? NODE_BINDS : NODE_LEAVES;
    } else if (is_direct && !is_inside && callees_examine(callees, at).kind == CALLEE_IMPORTED) {
        node->flags |= NODE_LEAVES;
    }
    // Until the nodes are all there, this holds the position.
    node->frame = is_inside ? at->target - start + 1 : 0;
}

static void sweep(struct graph *graph, const struct program *program, uint64_t start, uint64_t end)
{
    CLEANUP(callees_free)
    struct callees callees = {.program = program, .budget = BASE_CALLEE_BUDGET + (end - start)};
    struct effect_reader reader;
    struct effects at;
    effect_reader_start(&reader, program, start);
    vec_reserve(&graph->nodes, MIN((end - start) / 3, MAX_NODES));
    for (bool is_past = false; !is_past; graph->count += !is_past) {
        struct node node = {.position = reader.address - start,
                            .target = NO_NODE,
                            .first_move = graph->moves.count,
                            .owner = NO_NODE,
                            .doubt = NO_NODE};
        is_past = reader.address >= end || graph->count == MAX_NODES ||
                  graph->moves.count > 2 * (size_t)MAX_NODES;
        if (is_past)
            at = (struct effects){.flow = FLOW_INVALID};
        else if (!skip_zeros(graph, &reader, end, &at))
            effect_reader_next(&reader, &at);
        node.flow = at.flow;
        node.clobbered = at.clobbered;
        for (size_t i = 0; i < at.move_count; i++)
            vec_push(&graph->moves, at.moves[i]);
        if (at.flow >= FLOW_BRANCH && at.flow <= FLOW_INDIRECT_JUMP)
            describe_transfer(&node, &at, &callees, start, end);
        vec_push(&graph->nodes, node);
    }
}

// Most jumps are short, so the search widens from where it starts.
static uint32_t find_node(const struct graph *graph, size_t near, uint32_t position)
{
    const struct node *nodes = graph->nodes.items;
    size_t distance = MAX(position, nodes[near].position) - MIN(position, nodes[near].position);
    size_t low = position < nodes[near].position ? near - MIN(near, distance) : near;
    size_t high = position < nodes[near].position ? near : MIN(near + distance + 1, graph->count);
    size_t found = low + COUNT_LEADING(i, high - low, nodes[low + i].position < position);
    return found < graph->count && nodes[found].position == position ? found : NO_NODE;
}

static void link_nodes(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    for (size_t i = 0; i < graph->count; i++) {
        uint32_t target = nodes[i].frame ? find_node(graph, i, nodes[i].frame - 1) : NO_NODE;
        nodes[i].frame = 0;
        if (target == NO_NODE)
            continue;
        nodes[target].flags |= nodes[i].flow == FLOW_CALL ? NODE_IS_ENTRY : NODE_IS_TARGET;
        if (nodes[i].flow != FLOW_CALL)
            nodes[i].target = target;
    }
}

static void mark_far_targets(struct graph *graph)
{
    struct node *nodes = graph->nodes.items;
    for (uint32_t i = 0, last_entry = 0; i < graph->count; i++) {
        last_entry = nodes[i].flags & NODE_IS_ENTRY ? i : last_entry;
        if (node_jumps_within(&nodes[i]) && nodes[i].target < last_entry)
            nodes[nodes[i].target].flags |= NODE_IS_FAR_TARGET;
    }
    for (uint32_t i = graph->count, next_entry = NO_NODE; i-- > 0;) {
        if (node_jumps_within(&nodes[i]) && nodes[i].target > next_entry)
            nodes[nodes[i].target].flags |= NODE_IS_FAR_TARGET;
        next_entry = nodes[i].flags & NODE_IS_ENTRY ? i : next_entry;
    }
}

// Compilers gather the rarely run parts of all functions in one place. Unless the jumps to them are
// known, they look like one long function. Only x86 code is split that way.
static void mark_jumps_from(struct graph *graph, const struct program *program, size_t from,
                            size_t to)
{
    const uint8_t *bytes = program->bytes.data;
    uint32_t size = graph->nodes.items[graph->count].position;
    for (size_t at = from + 1; at + 1 + sizeof(int32_t) <= to; at++) {
        if (bytes[at] != 0xe9 && (bytes[at] >> 4 != 8 || bytes[at - 1] != 0x0f))
            continue;
        int32_t distance;
        memcpy(&distance, bytes + at + 1, sizeof(distance));
        uint64_t position =
            program->address + at + 1 + sizeof(distance) + distance - graph->address;
        uint32_t target = position < size ? find_node(graph, 0, position) : NO_NODE;
        if (target != NO_NODE)
            graph->nodes.items[target].flags |= NODE_IS_TARGET | NODE_IS_FAR_TARGET;
    }
}

// The next few instructions are plain, and then one has this flow. Returns it, or NO_NODE.
static uint32_t soon_comes(const struct graph *graph, uint32_t from, enum flow flow)
{
    for (size_t i = from; i < graph->count && i - from < MAX_CLONE_STEP; i++) {
        if (graph->nodes.items[i].flow != FLOW_NEXT)
            return graph->nodes.items[i].flow == flow ? i : NO_NODE;
    }
    return NO_NODE;
}

// Code that goes on in the same frame does neither.
static bool clears_frame_pointer_or_pops(const struct graph *graph, uint32_t from, uint32_t to)
{
    const struct node *nodes = graph->nodes.items;
    bool does = false;
    for (uint32_t i = from; i < to; i++)
        does |= nodes[i].clobbered >> graph->arch->fp & 1;
    for (uint32_t i = nodes[from].first_move; i < nodes[to].first_move; i++)
        does |= graph->moves.items[i].reg == graph->arch->sp && graph->moves.items[i].offset > 0;
    return does;
}

// After clone, the new thread branches off, calls its function and exits.
static void mark_child(struct graph *graph, uint32_t system_call)
{
    struct node *nodes = graph->nodes.items;
    uint32_t branch = soon_comes(graph, system_call + 1, FLOW_BRANCH);
    for (int way = 0; branch != NO_NODE && way < 2; way++) {
        uint32_t child = way ? nodes[branch].target : branch + 1;
        uint32_t call = soon_comes(graph, child, FLOW_INDIRECT_CALL);
        if (call == NO_NODE || !clears_frame_pointer_or_pops(graph, child, call))
            continue;
        uint32_t exit = soon_comes(graph, call + 1, FLOW_SYSTEM_CALL);
        for (uint32_t i = child; exit != NO_NODE && i <= exit; i++)
            nodes[i].flags |= NODE_IS_CHILD | (i == exit ? NODE_IS_CUT : 0);
    }
}

bool graph_lowers_stack(const struct graph *graph, uint32_t index)
{
    const struct node *node = &graph->nodes.items[index];
    if (index == graph->count || node[1].first_move != node->first_move + 1)
        return false;
    struct move move = graph->moves.items[node->first_move];
    return move.kind == MOVE_ADD && move.reg == graph->arch->sp && move.base == move.reg &&
           move.offset < 0;
}

bool graph_saves_register(const struct graph *graph, uint32_t index)
{
    const struct node *node = &graph->nodes.items[index];
    size_t count = index == graph->count ? 0 : node[1].first_move - node->first_move;
    return count && moves_save_register(graph->arch, &graph->moves.items[node->first_move], count);
}

int graph_suspicion_of(const struct graph *graph, uint32_t call)
{
    uint32_t next = graph_skip_padding(graph, call + 1);
    bool is_padded = next > call + 1, is_target = graph->nodes.items[next].flags & NODE_IS_TARGET;
    bool is_aligned = graph_address_of(graph, next) % FUNCTION_ALIGNMENT == 0;
    // i386 code makes room for each call's arguments.
    if (graph_saves_register(graph, next) ||
        (graph_lowers_stack(graph, next) && graph->arch->word_size == 8))
        return MAX_SUSPICION;
    if (graph->nodes.items[call].callee == CALLEE_RETURNS && !is_padded && !is_target &&
        !is_aligned)
        return 0;
    return 1 + is_padded + is_target + is_aligned;
}

// Padding is for code that is entered from elsewhere, so without a jump to it, it is a function's.
static bool precedes_function(const struct graph *graph, uint32_t call)
{
    uint32_t next = graph_skip_padding(graph, call + 1);
    uint16_t flags = graph->nodes.items[next].flags;
    // On i386, that is more likely the next call's argument.
    if (graph->nodes.items[call].callee != CALLEE_RETURNS && graph->arch->word_size == 8 &&
        graph_saves_register(graph, next))
        return true;
    return flags & NODE_IS_ENTRY || (next > call + 1 && !(flags & NODE_IS_TARGET) &&
                                     graph_address_of(graph, next) % FUNCTION_ALIGNMENT == 0);
}

void graph_build(struct graph *graph, const struct program *program, uint64_t start, uint64_t end)
{
    *graph = (struct graph){
        .arch = program->arch, .address = start, .is_generated = program->is_generated};
    sweep(graph, program, start, end);
    link_nodes(graph);
    mark_far_targets(graph);
    if (end - start >= EXCERPT_SIZE && program->arch->instruction_alignment == 1) {
        size_t first = start - program->address, last = end - program->address;
        mark_jumps_from(graph, program, first - MIN(first, MAX_SEARCHED_SIZE), first);
        mark_jumps_from(graph, program, last, MIN(last + MAX_SEARCHED_SIZE, program->bytes.size));
    }
    struct node *nodes = graph->nodes.items;
    for (size_t i = 0; i < graph->count; i++) {
        if (flow_is_call(nodes[i].flow) && precedes_function(graph, i))
            nodes[i].flags |= NODE_IS_CUT;
        if (nodes[i].flow == FLOW_INDIRECT_CALL && jit_callee_pops_word(graph, i))
            nodes[i].target = program->arch->word_size;
        if (nodes[i].flow == FLOW_SYSTEM_CALL)
            mark_child(graph, i);
    }
}

void graph_free(struct graph *graph)
{
    vec_free(&graph->nodes);
    vec_free(&graph->moves);
}

uint32_t graph_skip_padding(const struct graph *graph, uint32_t index)
{
    // A page of the shortest padding.
    const uint32_t last = index + 4096;
    const struct node *nodes = graph->nodes.items;
    while (nodes[index].flow == FLOW_PADDING && index < last &&
           !(nodes[index].flags & (NODE_IS_ENTRY | NODE_IS_TARGET)))
        index++;
    return index;
}
