#include "code/callees.h"

// Most functions show a return within fifty instructions. libgcc's 128-bit arithmetic for i386
// takes far more, and pops a word of its caller's.
#define MAX_SEARCHED_INSTRUCTIONS 4096
// Telling a longer function's reach would cost more than it narrows.
#define MAX_REACH_INSTRUCTIONS 256
#define MAX_PATHS 256
// Of calls within calls.
#define MAX_DEPTH 24
// With a mark for branch targets, and a move or two.
#define MAX_STUB_INSTRUCTIONS 5

// Goes through the code that an address leads to, each path once.
struct search {
    struct effect_reader reader;
    uint64_t paths[MAX_PATHS];
    size_t path_count, next_path;
    bool has_missed; // a path
};

static void add_path(struct search *search, uint64_t address)
{
    for (size_t i = 0; i < search->path_count; i++) {
        if (search->paths[i] == address)
            return;
    }
    if (search->path_count == MAX_PATHS)
        search->has_missed = true;
    else
        search->paths[search->path_count++] = address;
}

static bool take_path(struct search *search, const struct program *program)
{
    if (search->next_path == search->path_count)
        return false;
    effect_reader_start(&search->reader, program, search->paths[search->next_path++]);
    return true;
}

static void begin(struct search *search, const struct program *program, uint64_t address)
{
    search->paths[0] = address;
    search->path_count = 1;
    search->next_path = 0;
    search->has_missed = false;
    take_path(search, program);
}

static void advance(struct search *search, struct effects *at)
{
    effect_reader_next(&search->reader, at);
    if (at->flow == FLOW_BRANCH || at->flow == FLOW_JUMP)
        add_path(search, at->target);
}

// After a call that may not return. On i386, a push is more likely the next call's argument.
static bool may_part_functions(const struct arch *arch, const struct effects *at)
{
    return at->flow == FLOW_PADDING ||
           (arch->word_size == 8 && moves_save_register(arch, at->moves, at->move_count));
}

static struct callee search_for_return(struct callees *callees, uint64_t address)
{
    struct search search;
    struct effects at;
    bool is_open = false, follows_doubt = false;
    uint8_t address_register = NO_REGISTER;
    begin(&search, callees->program, address);
    for (size_t i = 0; i < MAX_SEARCHED_INSTRUCTIONS && callees->budget; i++) {
        callees->budget--;
        advance(&search, &at);
        if (at.flow == FLOW_RETURN && i == 1 && address_register != NO_REGISTER)
            return (struct callee){CALLEE_TELLS_ADDRESS, address_register};
        if (!i && at.move_count == 1 && at.moves[0].kind == MOVE_LOAD && !at.moves[0].offset &&
            at.moves[0].base == callees->program->arch->sp)
            address_register = at.moves[0].reg;
        if (at.flow == FLOW_RETURN)
            return (struct callee){CALLEE_RETURNS, at.popped};
        if (follows_doubt && may_part_functions(callees->program->arch, &at))
            at.flow = FLOW_INVALID;
        struct callee inner = {CALLEE_RETURNS, 0};
        // A function that calls itself returns only if it has another way to.
        if (at.flow == FLOW_CALL && at.target == address)
            inner.kind = CALLEE_NEVER_RETURNS;
        else if (flow_is_call(at.flow) || at.flow == FLOW_INDIRECT_JUMP)
            inner = callees_examine(callees, &at);
        if (at.flow == FLOW_INDIRECT_JUMP && at.target && i < MAX_STUB_INSTRUCTIONS &&
            search.path_count == 1)
            return inner;
        follows_doubt = inner.kind != CALLEE_RETURNS && inner.kind != CALLEE_TELLS_ADDRESS;
        if (flow_goes_on(at.flow) && inner.kind != CALLEE_NEVER_RETURNS)
            continue;
        is_open |= at.flow == FLOW_INVALID ||
                   (at.flow == FLOW_INDIRECT_JUMP && inner.kind != CALLEE_NEVER_RETURNS);
        follows_doubt = false;
        if (!take_path(&search, callees->program))
            return (struct callee){.kind = is_open || search.has_missed ? CALLEE_UNKNOWN
                                                                        : CALLEE_NEVER_RETURNS};
    }
    return (struct callee){.kind = CALLEE_UNKNOWN};
}

static void remember(struct callees *callees, uint64_t address, struct callee callee)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are pointers
    u64map_put(&callees->known, address, (void *)((uintptr_t)callee.detail << 8 | callee.kind));
}

struct callee callees_examine(struct callees *callees, const struct effects *call)
{
    const struct program *program = callees->program;
    struct callee callee = {.kind = CALLEE_UNKNOWN};
    uint64_t address = call->target;
    if (!address)
        return callee;
    uintptr_t known = (uintptr_t)u64map_get(&callees->known, call->target);
    if (known)
        return (struct callee){known & 0xff, known >> 8};
    if (call->flow == FLOW_INDIRECT_CALL || call->flow == FLOW_INDIRECT_JUMP) {
        address = 0;
        bool may_return =
            !program->follow_link || program->follow_link(program->context, call->target, &address);
        callee.kind = may_return ? CALLEE_IMPORTED : CALLEE_NEVER_RETURNS;
    }
    if (address && callees->depth == MAX_DEPTH)
        return callee;
    if (address) {
        remember(callees, call->target, callee);
        callees->depth++;
        callee = search_for_return(callees, address);
        callees->depth--;
    }
    remember(callees, call->target, callee);
    return callee;
}

void callees_free(struct callees *callees)
{
    u64map_free(&callees->known);
}

bool function_reach(const struct program *program, uint64_t address, uint64_t *start, uint64_t *end)
{
    struct search search;
    struct effects at;
    *start = *end = address;
    begin(&search, program, address);
    for (size_t i = 0; i < MAX_REACH_INSTRUCTIONS; i++) {
        *start = MIN(*start, search.reader.address);
        advance(&search, &at);
        *end = MAX(*end, search.reader.address);
        if (at.flow == FLOW_INDIRECT_JUMP || at.flow == FLOW_INVALID)
            return false;
        if (!flow_goes_on(at.flow) && !take_path(&search, program))
            return !search.has_missed;
    }
    return false;
}
