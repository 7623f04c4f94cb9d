#include "report/outline.h"

#include "base/u64map.h"

struct sorting {
    const struct call_tree *tree;
    const struct amount *totals;
    enum outline_order order;
};

// Puts siblings next to each other, and parents before their children.
static int compare_nodes(const void *first, const void *second, void *context)
{
    const struct sorting *sorting = context;
    uint32_t i = *(const uint32_t *)first, j = *(const uint32_t *)second;
    const struct call_node *a = &sorting->tree->nodes.items[i], *b = &sorting->tree->nodes.items[j];
    int order = COMPARE(a->parent, b->parent);
    if (!order && sorting->order == OUTLINE_BY_CHANGE)
        order = COMPARE(llabs(amount_change(sorting->totals[j])),
                        llabs(amount_change(sorting->totals[i])));
    if (order)
        return order;
    return strcmp(call_tree_string(sorting->tree, a->name),
                  call_tree_string(sorting->tree, b->name));
}

struct outline outline_of(const struct call_tree *tree, enum outline_order order)
{
    size_t count = tree->nodes.count;
    AUTO_FREE struct amount *totals = xcalloc(count, sizeof(*totals));
    AUTO_FREE uint32_t *descendants = xcalloc(count, sizeof(*descendants));
    AUTO_FREE uint32_t *sorted = xcalloc(count, sizeof(*sorted));
    VEC_FOREACH (cell, &tree->cells)
        amount_add(&totals[cell->node], cell->amount);
    for (size_t node = count - 1; node > 0; node--) {
        uint32_t parent = tree->nodes.items[node].parent;
        amount_add(&totals[parent], totals[node]);
        descendants[parent] += descendants[node] + 1;
        sorted[node] = node;
    }
    qsort_r(sorted + 1, count - 1, sizeof(*sorted), compare_nodes,
            &(struct sorting){tree, totals, order});

    struct outline outline = {.tree = tree};
    vec_reset_to_zeros(&outline.rows, count);
    struct outline_row *rows = outline.rows.items;
    AUTO_FREE uint32_t *row_of = xcalloc(count, sizeof(*row_of));
    for (size_t i = 0; i < count; i++) {
        uint32_t node = sorted[i], parent = tree->nodes.items[node].parent, depth = 0;
        if (i) {
            bool has_sibling_before = tree->nodes.items[sorted[i - 1]].parent == parent;
            row_of[node] =
                has_sibling_before ? rows[row_of[sorted[i - 1]]].end : row_of[parent] + 1;
            depth = rows[row_of[parent]].depth + 1;
        }
        rows[row_of[node]] = (struct outline_row){
            .node = node,
            .depth = depth,
            .end = row_of[node] + descendants[node] + 1,
            .name = tree->nodes.items[node].name,
            .total = totals[node],
        };
    }
    VEC_FOREACH (cell, &tree->cells)
        amount_add(&rows[row_of[cell->node]].self, cell->amount);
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

// Adds an outline's row to the function of a node. Rows must come in order.
static void tally_add(struct tally *tally, uint32_t node_id, const struct outline_row *row)
{
    const struct call_node *node = &tally->tree->nodes.items[node_id];
    size_t position = (uintptr_t)u64map_get(&tally->positions, node->name);
    if (!position) {
        vec_push(tally->rows, {.name = call_tree_string(tally->tree, node->name),
                               .site = *call_tree_site(tally->tree, node->site)});
        vec_push(&tally->counted_until, 0);
        position = tally->rows->count;
        u64map_put(&tally->positions, node->name, (void *)position);
    }
    struct function_row *function = &tally->rows->items[position - 1];
    amount_add(&function->self, row->self);
    if (row->end > tally->counted_until.items[position - 1]) {
        amount_add(&function->total, row->total);
        tally->counted_until.items[position - 1] = row->end;
    }
}

void outline_functions(const struct outline *outline, size_t row, function_rows *out)
{
    CLEANUP(tally_free) struct tally tally = {.tree = outline->tree, .rows = out};
    for (size_t i = row + 1; i < outline->rows.items[row].end; i++)
        tally_add(&tally, outline->rows.items[i].node, &outline->rows.items[i]);
}

void outline_callers(const struct outline *outline, const char *function, function_rows *out)
{
    const struct call_tree *tree = outline->tree;
    CLEANUP(tally_free) struct tally tally = {.tree = tree, .rows = out};
    string_id name = intern_find(&tree->strings, function, strlen(function));
    VEC_FOREACH (row, &outline->rows) {
        if (row->name == name && row->depth > 1)
            tally_add(&tally, tree->nodes.items[row->node].parent, row);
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
