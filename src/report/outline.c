#include "report/outline.h"

#include <assert.h>

#include "base/u64map.h"

// What a row will be. Its callers come before it.
struct call {
    uint32_t parent, site;
    float lead; // of that site in the vote
    uint32_t descendants;
    struct amount total;
};

struct joining {
    const struct call_tree *tree;
    enum outline_order order;
    VEC(struct call) calls;
    uint32_t *call_of; // for each node
};

static void joining_free(struct joining *joining)
{
    vec_free(&joining->calls);
    free(joining->call_of);
}

// Boyer and Moore's majority vote, with weights.
static void vote(struct call *call, uint32_t site, float weight)
{
    call->lead += call->site == site ? weight : -weight;
    if (call->lead < 0) {
        call->site = site;
        call->lead = -call->lead;
    }
}

static void join_nodes(struct joining *joining)
{
    const struct call_tree *tree = joining->tree;
    AUTO_FREE float *weights = call_tree_weights(tree);
    CLEANUP(u64map_free) struct u64map known = {0}; // from a parent and a title to the call
    joining->call_of = xcalloc(tree->nodes.count, sizeof(*joining->call_of));
    vec_push(&joining->calls, {.parent = UINT32_MAX});
    // Only a function with several sites can have several nodes below one call.
    AUTO_FREE uint32_t *site_counts = xcalloc(intern_count(&tree->strings), sizeof(*site_counts));
    AUTO_VEC(bool) is_joined = {0}; // for each call: whether it may have several nodes
    vec_push(&is_joined, false);
    VEC_FOREACH (title, &tree->titles)
        site_counts[*title]++;
    for (size_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        uint32_t parent = joining->call_of[node->parent];
        string_id title = tree->titles.items[node->site];
        uint64_t key = (uint64_t)parent << 32 | title;
        bool may_join = is_joined.items[parent] || site_counts[title] > 1;
        size_t call = may_join ? (uintptr_t)u64map_get(&known, key) : 0;
        if (!call) {
            call = joining->calls.count;
            vec_push(&joining->calls, {.parent = parent, .site = node->site});
            vec_push(&is_joined, may_join);
            if (may_join)
                u64map_put(&known, key, (void *)call);
        }
        joining->call_of[i] = call;
        vote(&joining->calls.items[call], node->site, weights[i]);
    }
}

static void add_totals(struct joining *joining)
{
    struct call *calls = joining->calls.items;
    VEC_FOREACH (cell, &joining->tree->cells)
        amount_add(&calls[joining->call_of[cell->node]].total, cell->amount);
    for (size_t i = joining->calls.count - 1; i > 0; i--) {
        amount_add(&calls[calls[i].parent].total, calls[i].total);
        calls[calls[i].parent].descendants += calls[i].descendants + 1;
    }
}

// Puts siblings next to each other, and parents before their children.
static int compare_calls(const void *first, const void *second, void *context)
{
    const struct joining *joining = context;
    const struct call_tree *tree = joining->tree;
    const struct call *a = &joining->calls.items[*(const uint32_t *)first];
    const struct call *b = &joining->calls.items[*(const uint32_t *)second];
    int order = COMPARE(a->parent, b->parent);
    if (!order && joining->order == OUTLINE_BY_CHANGE)
        order = COMPARE(llabs(amount_change(b->total)), llabs(amount_change(a->total)));
    if (order)
        return order;
    return strcmp(call_tree_string(tree, tree->titles.items[a->site]),
                  call_tree_string(tree, tree->titles.items[b->site]));
}

struct outline outline_of(const struct call_tree *tree, enum outline_order order)
{
    assert(tree->titles.count == intern_count(&tree->sites));
    CLEANUP(joining_free) struct joining joining = {.tree = tree, .order = order};
    join_nodes(&joining);
    add_totals(&joining);
    const struct call *calls = joining.calls.items;
    size_t count = joining.calls.count;
    AUTO_FREE uint32_t *sorted = xcalloc(count, sizeof(*sorted));
    for (size_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted + 1, count - 1, sizeof(*sorted), compare_calls, &joining);

    struct outline outline = {.tree = tree};
    vec_reset_to_zeros(&outline.rows, count);
    struct outline_row *rows = outline.rows.items;
    AUTO_FREE uint32_t *row_of = xcalloc(count, sizeof(*row_of));
    for (size_t i = 0; i < count; i++) {
        const struct call *call = &calls[sorted[i]];
        uint32_t parent = i ? row_of[call->parent] : 0, row = 0;
        if (i)
            row = calls[sorted[i - 1]].parent == call->parent ? rows[row_of[sorted[i - 1]]].end
                                                              : parent + 1;
        row_of[sorted[i]] = row;
        rows[row] = (struct outline_row){
            .parent = parent,
            .site = call->site,
            .depth = i ? rows[parent].depth + 1 : 0,
            .end = row + call->descendants + 1,
            .name = tree->titles.items[call->site],
            .total = call->total,
        };
    }
    VEC_FOREACH (cell, &tree->cells)
        amount_add(&rows[row_of[joining.call_of[cell->node]]].self, cell->amount);
    return outline;
}

void outline_free(struct outline *outline)
{
    vec_free(&outline->rows);
}

struct tally {
    const struct call_tree *tree;
    function_rows *rows;
    struct u64map positions; // from a name to its position + 1
    VEC(uint32_t) counted_until;
};

static void tally_free(struct tally *tally)
{
    u64map_free(&tally->positions);
    vec_free(&tally->counted_until);
}

// Adds an outline's row to the function of another, its owner. Rows must come in order.
static void tally_add(struct tally *tally, const struct outline_row *owner,
                      const struct outline_row *row)
{
    size_t position = (uintptr_t)u64map_get(&tally->positions, owner->name);
    if (!position) {
        vec_push(tally->rows, {.name = call_tree_string(tally->tree, owner->name),
                               .site = *call_tree_site(tally->tree, owner->site)});
        vec_push(&tally->counted_until, 0);
        position = tally->rows->count;
        u64map_put(&tally->positions, owner->name, (void *)position);
    }
    struct function_row *function = &tally->rows->items[position - 1];
    amount_add(&function->self, row->self);
    if (row->end > tally->counted_until.items[position - 1]) {
        amount_add(&function->total, row->total);
        tally->counted_until.items[position - 1] = row->end;
    }
}

static bool is_waker(const struct outline *outline, size_t row)
{
    return call_tree_site(outline->tree, outline->rows.items[row].site)->mark == MARK_WAKER;
}

void outline_functions(const struct outline *outline, size_t row, function_rows *out)
{
    CLEANUP(tally_free) struct tally tally = {.tree = outline->tree, .rows = out};
    for (size_t i = row + 1; i < outline->rows.items[row].end;) {
        struct outline_row each = outline->rows.items[i];
        // A waker's frames are not where the time went.
        if (is_waker(outline, i)) {
            i = each.end;
            continue;
        }
        for (size_t child = i + 1; child < each.end; child = outline->rows.items[child].end) {
            if (is_waker(outline, child))
                amount_add(&each.self, outline->rows.items[child].total);
        }
        tally_add(&tally, &each, &each);
        i++;
    }
}

void outline_callers(const struct outline *outline, string_id title, function_rows *out)
{
    CLEANUP(tally_free) struct tally tally = {.tree = outline->tree, .rows = out};
    VEC_FOREACH (row, &outline->rows) {
        if (row->name == title && row->depth > 1)
            tally_add(&tally, &outline->rows.items[row->parent], row);
    }
}

static int compare_functions(const void *first, const void *second, void *context)
{
    const struct function_row *a = first, *b = second;
    int by_self = COMPARE(llabs(amount_change(b->self)), llabs(amount_change(a->self)));
    int by_total = COMPARE(llabs(amount_change(b->total)), llabs(amount_change(a->total)));
    enum function_order order = *(const enum function_order *)context;
    if (order == FUNCTIONS_BY_TOTAL && by_total)
        return by_total;
    if (order != FUNCTIONS_BY_NAME && by_self)
        return by_self;
    return strcmp(a->name, b->name);
}

void function_rows_sort(function_rows *rows, enum function_order order)
{
    if (rows->count)
        qsort_r(rows->items, rows->count, sizeof(*rows->items), compare_functions, &order);
}
