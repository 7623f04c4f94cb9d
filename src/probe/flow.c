#include "probe/flow.h"

// How far before an indirect jump the address of its table may be loaded: out of a loop, at most.
#define TABLE_SEARCH_DISTANCE 400
#define MAX_TABLE_ROWS 4096
#define MAX_GUESSED_EDGES 1000000
// In instructions, as the kernel has it for kprobes.
#define MAX_ATOMIC_LENGTH 32
// On arm64 a switch adds a row of its table to an address that it has just taken.
#define SWITCH_BASE_DISTANCE 4

int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

int compare_nodes(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool is_listed(const address_list *list, uint64_t address)
{
    return list->count &&
           bsearch(&address, list->items, list->count, sizeof(address), compare_addresses);
}

static uint64_t next_boundary(const struct flow_outline *outline, uint64_t address, uint64_t end)
{
    size_t before =
        COUNT_LEADING(i, outline->boundaries.count, outline->boundaries.items[i] <= address);
    return before < outline->boundaries.count ? MIN(outline->boundaries.items[before], end) : end;
}

// A probe inside an instruction would corrupt the program. So decoding starts only where an
// instruction is known to, and never guesses its way past bytes that it does not understand.
static void decode_range(struct flow *flow, const struct code *code,
                         const struct flow_outline *outline, struct address_range range)
{
    int atomic_left = 0;
    for (uint64_t at = range.start; at < range.end && flow->nodes.count <= FLOW_MAX_NODES;) {
        struct flow_node node = {0};
        struct instruction *instruction = &node.instruction;
        uint64_t size = MIN(next_boundary(outline, at, range.end) - at, UINT32_MAX);
        if (!code_decode(code, at, range.end, instruction) || instruction->size > size) {
            *instruction = (struct instruction){at, .size = size, .kind = INSTRUCTION_UNKNOWN};
            node.is_guessed = true;
        }
        // A trap within an atomic sequence makes it fail, and start over for ever.
        instruction->is_probeable &= !atomic_left;
        atomic_left = instruction->loads_exclusive    ? MAX_ATOMIC_LENGTH
                      : instruction->stores_exclusive ? 0
                                                      : MAX(atomic_left - 1, 0);
        at += instruction->size;
        if (instruction->kind == INSTRUCTION_CALL && is_listed(&outline->dead_ends, at))
            instruction->kind = INSTRUCTION_STOP;
        vec_push(&flow->nodes, node);
    }
}

static void add_edge(struct flow *flow, uint32_t from, uint32_t to)
{
    node_list *predecessors = &flow->nodes.items[to].predecessors;
    if (predecessors->count && predecessors->items[predecessors->count - 1] == from)
        return;
    vec_push(predecessors, from);
    vec_push(&flow->nodes.items[from].successors, to);
}

static void add_direct_edges(struct flow *flow, uint32_t from)
{
    struct flow_node *node = &flow->nodes.items[from];
    const struct instruction *instruction = &node->instruction;
    enum instruction_kind kind = instruction->kind;
    node->leaves = kind == INSTRUCTION_RETURN;
    if (kind == INSTRUCTION_RETURN || kind == INSTRUCTION_STOP || kind == INSTRUCTION_INDIRECT_JUMP)
        return;
    uint32_t next = flow_node_at(flow, instruction->address + instruction->size);
    if (kind != INSTRUCTION_JUMP && next != NO_NODE)
        add_edge(flow, from, next);
    if (kind != INSTRUCTION_JUMP && kind != INSTRUCTION_BRANCH)
        return;
    uint32_t target = flow_node_at(flow, instruction->target);
    if (target != NO_NODE)
        add_edge(flow, from, target);
    node->leaves = target == NO_NODE;
}

// A table holds addresses, or distances from its own start. It ends where it stops making sense,
// or where other data that the function names begins.
static bool add_table_edges(struct flow *flow, const struct code *code, uint32_t jump,
                            uint64_t table, const address_list *named)
{
    size_t word = code->file->header.e_machine == EM_386 ? 4 : 8;
    for (int is_relative = 0; is_relative <= 1; is_relative++) {
        struct reader rows = elf_file_at_address(code->file, table);
        for (int i = 0; i < MAX_TABLE_ROWS && (!i || !is_listed(named, table + rows.position));
             i++) {
            uint32_t target = flow_node_at(flow, is_relative ? table + (int32_t)reader_u32(&rows)
                                                             : reader_uint(&rows, word));
            if (rows.failed || target == NO_NODE)
                break;
            add_edge(flow, jump, target);
        }
        if (flow->nodes.items[jump].successors.count)
            return true;
    }
    return false;
}

static bool follow_table(struct flow *flow, const struct code *code, uint32_t jump,
                         const address_list *named, struct u64map *claimed)
{
    for (uint32_t back = 0; back <= MIN(jump, TABLE_SEARCH_DISTANCE); back++) {
        const struct instruction *load = flow_instruction(flow, jump - back);
        if ((back && load->kind != INSTRUCTION_PLAIN) || !load->target ||
            u64map_get(claimed, load->address))
            continue;
        if (add_table_edges(flow, code, jump, load->target, named)) {
            u64map_put(claimed, load->address, flow);
            return true;
        }
    }
    return false;
}

// Code that nothing is known to lead to, not counting the padding before it.
static void find_orphans(const struct flow *flow, node_list *orphans)
{
    bool is_cut_off = false;
    for (uint32_t i = 0; i < flow->nodes.count; i++) {
        const struct flow_node *node = &flow->nodes.items[i];
        is_cut_off = i != flow->entry && node->predecessors.count <= (size_t)is_cut_off;
        if (is_cut_off && node->instruction.kind != INSTRUCTION_PADDING) {
            if (node->instruction.kind != INSTRUCTION_STOP)
                vec_push(orphans, i);
            is_cut_off = false;
        }
    }
}

static bool has_switch_base(const struct flow *flow, uint32_t jump)
{
    for (uint32_t back = 1; back <= MIN(jump, SWITCH_BASE_DISTANCE); back++) {
        const struct instruction *load = flow_instruction(flow, jump - back);
        uint32_t base = load->target ? flow_node_at(flow, load->target) : NO_NODE;
        if (load->kind == INSTRUCTION_PLAIN && base != NO_NODE && base != flow->entry)
            return true;
    }
    return false;
}

static void add_indirect_edges(struct flow *flow, const struct code *code)
{
    AUTO_FREE address_list named = {0};
    AUTO_FREE node_list unresolved = {0};
    AUTO_FREE node_list orphans = {0};
    CLEANUP(u64map_free) struct u64map claimed = {0};
    VEC_FOREACH (node, &flow->nodes) {
        if (node->instruction.target)
            vec_push(&named, node->instruction.target);
    }
    vec_sort(&named, compare_addresses);
    for (uint32_t i = 0; i < flow->nodes.count; i++) {
        if (flow_instruction(flow, i)->kind == INSTRUCTION_INDIRECT_JUMP &&
            !follow_table(flow, code, i, &named, &claimed))
            vec_push(&unresolved, i);
    }
    find_orphans(flow, &orphans);
    flow->is_incomplete = unresolved.count * orphans.count > MAX_GUESSED_EDGES;
    VEC_FOREACH (jump, &unresolved) {
        // Only with its frame taken down can a function jump to another.
        struct flow_node *node = &flow->nodes.items[*jump];
        bool is_frameless = !code_has_frame(code, node->instruction.address);
        node->is_guessed = orphans.count || !is_frameless;
        node->leaves = is_frameless && !has_switch_base(flow, *jump);
        for (size_t i = 0; i < orphans.count && !flow->is_incomplete; i++)
            add_edge(flow, *jump, orphans.items[i]);
    }
}

struct flow *flow_new(const struct code *code, const struct flow_outline *outline)
{
    CLEANUP(flow_freep) struct flow *flow = NEW(struct flow);
    AUTO_FREE range_list sorted = {0};
    vec_append(&sorted, outline->ranges.items, outline->ranges.count);
    vec_sort(&sorted, compare_addresses);
    uint64_t decoded_until = 0;
    VEC_FOREACH (range, &sorted) {
        if (range->start < decoded_until || range->end <= range->start ||
            !code_contains(code, range->start) || !code_contains(code, range->end - 1))
            continue;
        decode_range(flow, code, outline, *range);
        decoded_until = range->end;
    }
    flow->entry = sorted.count ? flow_node_at(flow, outline->ranges.items[0].start) : NO_NODE;
    if (flow->entry == NO_NODE || flow->nodes.count > FLOW_MAX_NODES)
        return NULL;
    for (uint32_t i = 0; i < flow->nodes.count; i++)
        add_direct_edges(flow, i);
    add_indirect_edges(flow, code);
    flow_find_loops(flow);
    return TAKE_PTR(flow);
}

void flow_free(struct flow *flow)
{
    VEC_FOREACH (node, &flow->nodes) {
        vec_free(&node->successors);
        vec_free(&node->predecessors);
    }
    VEC_FOREACH (loop, &flow->loops)
        vec_free(&loop->body);
    vec_free(&flow->nodes);
    vec_free(&flow->loops);
    free(flow);
}

void flow_outline_free(struct flow_outline *outline)
{
    vec_free(&outline->ranges);
    vec_free(&outline->boundaries);
    vec_free(&outline->dead_ends);
}

uint32_t flow_node_from(const struct flow *flow, uint64_t address)
{
    return COUNT_LEADING(i, flow->nodes.count, flow_instruction(flow, i)->address < address);
}

uint32_t flow_node_at(const struct flow *flow, uint64_t address)
{
    uint32_t node = flow_node_from(flow, address);
    bool found = node < flow->nodes.count && flow_instruction(flow, node)->address == address;
    return found ? node : NO_NODE;
}

static bool is_dead_padding(const struct flow *flow, uint32_t node)
{
    return !flow->nodes.items[node].is_reachable &&
           flow_instruction(flow, node)->kind == INSTRUCTION_PADDING;
}

size_t flow_ways_in(const struct flow *flow, uint32_t node)
{
    size_t count = node == flow->entry;
    VEC_FOREACH (from, &flow->nodes.items[node].predecessors)
        count += !is_dead_padding(flow, *from);
    return count;
}

uint32_t flow_next_in_line(const struct flow *flow, uint32_t node)
{
    const struct flow_node *from = &flow->nodes.items[node];
    if (from->successors.count != 1 || from->leaves || from->is_guessed ||
        from->instruction.kind == INSTRUCTION_CALL)
        return NO_NODE;
    uint32_t next = from->successors.items[0];
    return next != node && flow_ways_in(flow, next) == 1 && !is_dead_padding(flow, node) ? next
                                                                                         : NO_NODE;
}

uint32_t flow_previous_in_line(const struct flow *flow, uint32_t node)
{
    VEC_FOREACH (from, &flow->nodes.items[node].predecessors) {
        if (flow_next_in_line(flow, *from) == node)
            return *from;
    }
    return NO_NODE;
}
