// The tree's tables, and how they are kept within a limit. call_tree_add.c fills them.
#include "report/call_tree.h"

#define MIN_SLOTS 64

struct call_tree *call_tree_new(const struct call_tree_options *options)
{
    struct call_tree *tree = NEW(struct call_tree);
    if (options)
        tree->options = *options;
    tree->tracks.max_moments = tree->options.max_moments;
    call_tree_intern(tree, "");
    intern_add(&tree->groups, "", 0);
    vec_push(&tree->nodes, {.parent = UINT32_MAX, .site = call_tree_marker(tree, "all")});
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    free(tree->type);
    free(tree->event);
    free(tree->unit);
    free(tree->idle_words);
    wait_frame_cache_free(&tree->wait_frames);
    for (int side = 0; side < SIDE_COUNT; side++)
        coverage_free(&tree->sides[side].coverage);
    intern_free(&tree->strings);
    intern_free(&tree->sites);
    intern_free(&tree->groups);
    intern_free(&tree->label_keys);
    vec_free(&tree->nodes);
    vec_free(&tree->cells);
    vec_free(&tree->titles);
    tracks_free(&tree->tracks);
    free(tree->node_index.slots);
    free(tree->cell_index.slots);
    free(tree);
}

size_t call_tree_memory(const struct call_tree *tree)
{
    return intern_memory(&tree->strings) + intern_memory(&tree->sites) +
           intern_memory(&tree->groups) + tree->nodes.count * sizeof(struct call_node) +
           tree->cells.count * sizeof(struct call_cell) +
           (tree->node_index.slot_count + tree->cell_index.slot_count) * sizeof(uint32_t);
}

string_id call_tree_intern(struct call_tree *tree, const char *text)
{
    return intern_add(&tree->strings, text, strlen(text));
}

uint32_t call_tree_mark(struct call_tree *tree, const char *name, enum site_mark mark)
{
    struct call_site site = {
        .name = call_tree_intern(tree, name), .kind = FRAME_MARKER, .mark = mark};
    return intern_add(&tree->sites, &site, sizeof(site));
}

uint32_t call_tree_marker(struct call_tree *tree, const char *name)
{
    return call_tree_mark(tree, name, MARK_NONE);
}

static inline uint64_t pair_at(const void *items, size_t item_size, size_t position)
{
    uint64_t pair;
    memcpy(&pair, (const char *)items + position * item_size, sizeof(pair));
    return pair;
}

static inline uint32_t *probe(const struct pair_index *index, const void *items, size_t item_size,
                              uint64_t pair)
{
    // The address keeps input from choosing its own collisions.
    uint64_t hash = (pair ^ (uintptr_t)index->slots) * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
    for (size_t i = hash >> 32;; i++) {
        uint32_t *slot = &index->slots[i & (index->slot_count - 1)];
        if (!*slot || pair_at(items, item_size, *slot - 1) == pair)
            return slot;
    }
}

// The slot of the item that starts as `wanted` does, or the empty one to put it in.
static inline uint32_t *find_slot(struct pair_index *index, const void *items, size_t item_size,
                                  size_t count, const void *wanted)
{
    if (count * 2 >= index->slot_count) {
        free(index->slots);
        index->slot_count = MAX(MIN_SLOTS, index->slot_count * 2);
        index->slots = xcalloc(index->slot_count, sizeof(*index->slots));
        for (size_t i = 0; i < count; i++)
            *probe(index, items, item_size, pair_at(items, item_size, i)) = i + 1;
    }
    return probe(index, items, item_size, pair_at(wanted, item_size, 0));
}

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t site)
{
    // The new part of a stack is added in one run, so the next node is often the one.
    const struct call_node *next = &tree->nodes.items[parent + 1];
    if (parent + 1 < tree->nodes.count && next->parent == parent && next->site == site)
        return parent + 1;
    struct call_node node = {.parent = parent, .site = site};
    uint32_t *slot =
        find_slot(&tree->node_index, tree->nodes.items, sizeof(node), tree->nodes.count, &node);
    if (!*slot) {
        vec_push(&tree->nodes, node);
        *slot = tree->nodes.count;
    }
    return *slot - 1;
}

uint32_t call_tree_count(struct call_tree *tree, uint32_t node, uint32_t group,
                         struct amount amount)
{
    struct call_cell cell = {.node = node, .group = group};
    uint32_t *slot =
        find_slot(&tree->cell_index, tree->cells.items, sizeof(cell), tree->cells.count, &cell);
    if (!*slot) {
        vec_push(&tree->cells, cell);
        *slot = tree->cells.count;
    }
    amount_add(&tree->cells.items[*slot - 1].amount, amount);
    return *slot - 1;
}

float *call_tree_weights(const struct call_tree *tree)
{
    float *weights = xcalloc(tree->nodes.count, sizeof(*weights));
    VEC_FOREACH (cell, &tree->cells)
        weights[cell->node] += (float)amount_weight(cell->amount);
    for (size_t i = tree->nodes.count - 1; i > 0; i--)
        weights[tree->nodes.items[i].parent] += weights[i];
    return weights;
}

// ---- Pruning ----

static int compare_weights(const void *a, const void *b)
{
    return COMPARE(*(const float *)a, *(const float *)b);
}

static float median(const float *weights, size_t count)
{
    AUTO_FREE float *sorted = xmemdup(weights, count * sizeof(*weights));
    qsort(sorted, count, sizeof(*sorted), compare_weights);
    return sorted[count / 2];
}

static string_id move_string(struct call_tree *to, const struct call_tree *from, string_id id)
{
    return call_tree_intern(to, call_tree_string(from, id));
}

static uint32_t move_node(struct call_tree *to, const struct call_tree *from, uint32_t parent,
                          const struct call_node *node, bool with_line)
{
    struct call_site site = *call_tree_site(from, node->site);
    site.name = move_string(to, from, site.name);
    site.file = move_string(to, from, site.file);
    site.module = move_string(to, from, site.module);
    site.line = with_line ? site.line : 0;
    return call_tree_child(to, parent, intern_add(&to->sites, &site, sizeof(site)));
}

static uint32_t move_group(struct call_tree *to, const struct call_tree *from, uint32_t group)
{
    size_t size = intern_size(&from->groups, group);
    AUTO_FREE struct call_label *labels = xmemdup(intern_bytes(&from->groups, group), size);
    for (size_t i = 0; i < size / sizeof(*labels); i++) {
        labels[i].key = move_string(to, from, labels[i].key);
        labels[i].value = move_string(to, from, labels[i].value);
    }
    return intern_add(&to->groups, labels, size);
}

// Copies the heavier half of the nodes. The others are folded, or else only lose their lines, as
// all callers do. Of the groups it keeps all, unless they are many. The tracks then refer to the
// copy.
static void copy_heavy_half(struct call_tree *to, struct call_tree *from, bool folds)
{
    size_t count = from->nodes.count, group_count = intern_count(&from->groups);
    AUTO_FREE float *weights = call_tree_weights(from);
    AUTO_FREE float *group_weights = xcalloc(group_count, sizeof(*group_weights));
    VEC_FOREACH (cell, &from->cells)
        group_weights[cell->group] += (float)amount_weight(cell->amount);
    float light = median(weights, count);
    bool all_groups = !folds || group_count * 4 < count;
    float light_group = all_groups ? -1 : median(group_weights, group_count);

    AUTO_FREE bool *is_caller = xcalloc(count, sizeof(*is_caller));
    for (size_t i = 1; i < count; i++)
        is_caller[from->nodes.items[i].parent] = true;

    uint32_t other = call_tree_marker(to, PROFILE_OTHER_FRAME);
    AUTO_FREE uint32_t *moved = xcalloc(count, sizeof(*moved));
    for (size_t i = 1; i < count; i++) {
        const struct call_node *node = &from->nodes.items[i];
        uint32_t parent = moved[node->parent];
        if (weights[i] > light || !folds)
            moved[i] = move_node(to, from, parent, node, weights[i] > light && !is_caller[i]);
        else if (node->parent == CALL_TREE_ROOT || weights[node->parent] > light)
            moved[i] = call_tree_child(to, parent, other);
        else
            moved[i] = parent;
    }
    AUTO_FREE uint32_t *cells = xcalloc(from->cells.count, sizeof(*cells));
    VEC_FOREACH (cell, &from->cells) {
        bool heavy = group_weights[cell->group] > light_group;
        uint32_t group = heavy ? move_group(to, from, cell->group) : 0;
        cells[cell - from->cells.items] =
            call_tree_count(to, moved[cell->node], group, cell->amount);
    }
    VEC_FOREACH (sample, &from->tracks.samples)
        sample->cell = cells[sample->cell];
}

#define SWAP_FIELD(a, b, field)                                                                    \
    do {                                                                                           \
        __typeof__((a)->field) held = (a)->field;                                                  \
        (a)->field = (b)->field;                                                                   \
        (b)->field = held;                                                                         \
    } while (0)

static bool is_too_large(const struct call_tree *tree)
{
    return call_tree_memory(tree) > tree->options.memory_limit / 2;
}

static void shrink(struct call_tree *tree, bool folds)
{
    CLEANUP(call_tree_freep) struct call_tree *small = call_tree_new(NULL);
    copy_heavy_half(small, tree, folds);
    SWAP_FIELD(tree, small, strings);
    SWAP_FIELD(tree, small, sites);
    SWAP_FIELD(tree, small, groups);
    SWAP_FIELD(tree, small, nodes);
    SWAP_FIELD(tree, small, cells);
    SWAP_FIELD(tree, small, node_index);
    SWAP_FIELD(tree, small, cell_index);
    tree->is_pruned |= folds;
}

void call_tree_prune(struct call_tree *tree)
{
    // Enough to halve any tree down to nothing.
    const int max_rounds = 32;
    tree->has_only_leaf_lines = tree->options.keeps_lines;
    for (int round = 0; round < max_rounds && is_too_large(tree); round++) {
        // The light lines of one call may add up to a call that is worth keeping.
        if (tree->options.keeps_lines)
            shrink(tree, false);
        if (is_too_large(tree))
            shrink(tree, true);
    }
}
