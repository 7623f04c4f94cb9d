#include "runtime/hotspot/loops.h"

// The search recurses this deep at most. Few methods have a tenth of it.
#define MAX_BLOCKS 4096

struct block {
    uint32_t start, end;
    uint32_t successors[2]; // offsets, or 0
    uint32_t depth;         // while it is on the path of the search, or else 0
    struct block *head;     // of the innermost loop around it, other than its own
    bool was_visited, is_head, starts_with_poll, has_own_poll;
    bool is_trap; // it ends in a call that does not return
};

enum mark {
    MARK_DECODED = 1,
    MARK_TARGET = 2,
    MARK_POLL = 4,
    MARK_COVERED = 8, // any byte of a decoded instruction
};

struct search {
    const struct program *program;
    uint8_t *marks; // by offset
    bool has_jump_table;
    VEC(struct block) blocks;
};

static bool has_target(const struct search *search, const struct effects *effects)
{
    return (effects->flow == FLOW_BRANCH || effects->flow == FLOW_JUMP) &&
           effects->target < search->program->bytes.size;
}

static void mark_targets(struct search *search, uint32_t entry)
{
    AUTO_VEC(uint32_t) pending = {0};
    vec_push(&pending, entry);
    search->marks[entry] |= MARK_TARGET;
    while (pending.count) {
        struct effect_reader reader;
        struct effects effects = {.flow = FLOW_NEXT};
        effect_reader_start(&reader, search->program, pending.items[--pending.count]);
        while (flow_goes_on(effects.flow) && reader.address < search->program->bytes.size &&
               !(search->marks[reader.address] & MARK_DECODED)) {
            size_t offset = reader.address;
            search->marks[offset] |= MARK_DECODED;
            effect_reader_next(&reader, &effects);
            for (; offset < MIN(reader.address, search->program->bytes.size); offset++)
                search->marks[offset] |= MARK_COVERED;
            search->has_jump_table |= effects.flow == FLOW_INDIRECT_JUMP;
            if (has_target(search, &effects)) {
                search->marks[effects.target] |= MARK_TARGET;
                vec_push(&pending, effects.target);
            }
        }
    }
}

static struct block read_block(const struct search *search, uint32_t start)
{
    struct block block = {.start = start, .starts_with_poll = search->marks[start] & MARK_POLL};
    struct effect_reader reader;
    struct effects effects;
    bool follows_call = false, has_call = false;
    effect_reader_start(&reader, search->program, start);
    do {
        effect_reader_next(&reader, &effects);
        follows_call = flow_is_call(effects.flow) || (follows_call && effects.flow == FLOW_PADDING);
        has_call |= follows_call;
        block.end = MIN(reader.address, search->program->bytes.size);
    } while (flow_goes_on(effects.flow) && effects.flow != FLOW_BRANCH &&
             search->marks[block.end] == (MARK_DECODED | MARK_COVERED));
    // A call that does not return is followed by other code, to which only jumps lead.
    if (flow_goes_on(effects.flow) && !(follows_call && search->marks[block.end] & MARK_TARGET))
        block.successors[0] = block.end;
    if (has_target(search, &effects))
        block.successors[1] = effects.target;
    block.is_trap = has_call && !block.successors[0] && !block.successors[1];
    return block;
}

static struct block *block_at(const struct search *search, uint32_t start)
{
    struct block *blocks = search->blocks.items;
    size_t before = COUNT_LEADING(i, search->blocks.count, blocks[i].start < start);
    return before < search->blocks.count && blocks[before].start == start ? &blocks[before] : NULL;
}

// Keeps the chain of heads in the order of their depth.
static void add_head(struct block *block, struct block *head)
{
    while (head && head != block && head != block->head) {
        struct block *inner = block->head;
        if (inner && inner->depth >= head->depth) {
            block = inner;
        } else {
            block->head = head;
            block = head;
            head = inner;
        }
    }
}

// A depth-first search, in which a jump to a block on the path closes a loop.
static void visit(struct search *search, struct block *block, uint32_t depth)
{
    block->was_visited = true;
    block->depth = depth;
    for (size_t i = 0; i < ARRAY_SIZE(block->successors); i++) {
        struct block *next = block->successors[i] ? block_at(search, block->successors[i]) : NULL;
        if (!next)
            continue;
        if (!next->was_visited)
            visit(search, next, depth + 1);
        next->is_head |= next->depth > 0;
        while (next && !next->depth)
            next = next->head;
        add_head(block, next);
    }
    block->depth = 0;
}

static struct block *innermost_head(struct block *block)
{
    return block->is_head ? block : block->head;
}

static void add_parts(loop_part_list *parts, const struct search *search)
{
    VEC_FOREACH (block, &search->blocks) {
        if (block->starts_with_poll && innermost_head(block))
            innermost_head(block)->has_own_poll = true;
    }
    uint32_t trap = 0;
    VEC_FOREACH (block, &search->blocks) {
        const struct block *head = innermost_head(block);
        while (head && !head->has_own_poll)
            head = head->head;
        if (innermost_head(block))
            vec_push(parts, {.start = block->start,
                             .end = block->end,
                             .loop = head ? head->start : 0,
                             .trap = head ? 0 : trap,
                             .starts_with_poll = block->starts_with_poll});
        const struct block *target = block_at(search, block->successors[1]);
        if (target && target->is_trap && !innermost_head(block))
            trap = target->start;
    }
}

void loops_find(loop_part_list *parts, const struct program *program, uint32_t entry,
                const uint32_t *polls, size_t poll_count)
{
    size_t size = program->bytes.size;
    if (entry >= size)
        return;
    AUTO_FREE uint8_t *marks = xcalloc(size + 1, 1);
    struct search search = {.program = program, .marks = marks};
    mark_targets(&search, entry);
    // Loops through a table are missed, but not those in its cases.
    for (uint32_t offset = entry; search.has_jump_table && offset < size; offset++) {
        if (!(marks[offset] & MARK_COVERED))
            mark_targets(&search, offset);
    }
    for (size_t i = 0; i < poll_count; i++) {
        if (polls[i] < size)
            marks[polls[i]] |= MARK_POLL;
    }
    for (uint32_t offset = 0; offset < size && search.blocks.count <= MAX_BLOCKS; offset++) {
        if (marks[offset] & MARK_DECODED) {
            struct block block = read_block(&search, offset);
            vec_push(&search.blocks, block);
            offset = MAX(offset, block.end - 1);
        }
    }
    struct block *first = block_at(&search, entry);
    if (first && search.blocks.count <= MAX_BLOCKS) {
        visit(&search, first, 1);
        VEC_FOREACH (block, &search.blocks) {
            if (!block->was_visited)
                visit(&search, block, 1);
        }
        add_parts(parts, &search);
    }
    vec_free(&search.blocks);
}
