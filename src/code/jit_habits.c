#include "code/jit_habits.h"

#include <limits.h>

// Instructions of a write barrier, on either side of its call.
#define MAX_BARRIER_STEP 12
// A JIT's heap lies about so near its code, and its sizes are below this.
#define MAX_POINTER_DISTANCE (16 * GIB)
#define MAX_JIT_SIZE (16 * MIB)

static bool read_word(const struct program *program, uint64_t address, uint64_t *word)
{
    struct reader bytes = reader_at(&program->bytes, address - program->address);
    return reader_copy(&bytes, word, sizeof(*word));
}

// Near low addresses, ordinary instructions would pass for one.
static bool is_near_pointer(uint64_t word, uint64_t address)
{
    return MIN(word, address) > 2 * MAX_POINTER_DISTANCE &&
           MAX(word, address) - MIN(word, address) < MAX_POINTER_DISTANCE;
}

// No instruction starts within a pointer or in the zeros that end a word, so those also bring a
// sweep back in step that has taken other data for code.
bool jit_has_data_at(const struct program *program, uint64_t address, bool follows_code)
{
    uint64_t word, skipped = address % sizeof(word), start = address - skipped;
    if (!program->is_generated || !read_word(program, start, &word))
        return false;
    return !(word >> MIN(skipped, sizeof(word) - 2) * CHAR_BIT) || is_near_pointer(word, start) ||
           (!skipped && !follows_code && word < MAX_JIT_SIZE);
}

// PyPy's write barriers lie apart: they push a word, call, and jump back, as the callee pops it. If
// it does not, the paths disagree where they meet, and neither gets a rule.
bool jit_callee_pops_word(const struct graph *graph, uint32_t call)
{
    if (!graph->is_generated)
        return false;
    const struct node *nodes = graph->nodes.items;
    uint32_t first = call, jump = call + 1;
    while (first && call - first < MAX_BARRIER_STEP && nodes[first - 1].flow == FLOW_NEXT)
        first--;
    while (jump - call < MAX_BARRIER_STEP &&
           (nodes[jump].flow == FLOW_NEXT || nodes[jump].flow == FLOW_BRANCH))
        jump++;
    if (nodes[jump].flow != FLOW_JUMP || nodes[jump].target >= first)
        return false;
    int32_t lowered = 0;
    for (uint32_t i = nodes[first].first_move; i < nodes[jump].first_move; i++) {
        struct move move = graph->moves.items[i];
        if (move.kind == MOVE_ADD && move.reg == graph->arch->sp)
            lowered -= move.offset;
    }
    return lowered == graph->arch->word_size;
}
