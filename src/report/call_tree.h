// The stacks of any number of profiles, added up by function name. It keeps one sample type, for
// two sides: the profiles to show, and the base that they are compared with.
#pragma once

#include "base/error.h"
#include "report/filter.h"
#include "report/frame_kind.h"

#define CALL_TREE_ROOT 0
// Stands for the calls that were folded together to stay within the memory limit.
#define CALL_TREE_OTHER "[other]"
// Eight times what profd records. A deeper stack loses its root end.
#define CALL_TREE_MAX_DEPTH 16384

enum side {
    SIDE_SHOWN,
    SIDE_BASE,
    SIDE_COUNT,
};

struct amount {
    int64_t of[SIDE_COUNT];
};

// All of it is optional, and borrowed.
struct call_tree_options {
    const char *type; // the sample type; by default the first profile's own choice
    struct filter *filter;
    const string_list *root_labels;  // each becomes a frame, "KEY=VALUE", above the stacks
    const string_list *group_labels; // these tell groups apart
    bool group_by_all_labels;
    size_t memory_limit; // past it, the lightest calls are folded; 0 for no limit
};

// Where in the source a frame is. Strings are in the tree's table.
struct call_site {
    string_id file, module;
    uint32_t line;
    uint32_t kind; // enum frame_kind
};

struct call_node {
    uint32_t parent; // always a lower index
    string_id name;
    uint32_t site; // the one with most of the node's weight, if any has over half
    float lead;    // of that site in the vote
};

struct call_label {
    string_id key, value;
};

// The samples of one group whose stacks end at one node.
struct call_cell {
    uint32_t node, group;
    struct amount amount;
};

struct call_side {
    size_t profiles;
    int64_t start, end, duration;
    int64_t unfiltered_total;
    uint64_t lost; // from the comments
};

// Finds an item of a vector by the two numbers that it starts with.
struct pair_index {
    uint32_t *slots; // position + 1, or 0 when empty
    size_t slot_count;
};

// Read the fields freely.
struct call_tree {
    struct call_tree_options options;
    char *type, *unit; // NULL before the first profile
    struct call_side sides[SIDE_COUNT];
    bool has_base;
    bool is_pruned;

    struct intern strings;
    struct intern sites;      // struct call_site; the first is a marker's
    struct intern groups;     // arrays of struct call_label; the first is empty
    struct intern label_keys; // all that were seen, grouped by or not
    VEC(struct call_node) nodes;
    VEC(struct call_cell) cells;
    struct pair_index node_index, cell_index;
};

struct call_tree *call_tree_new(const struct call_tree_options *options);
void call_tree_free(struct call_tree *tree);
DEFINE_CLEANUP(struct call_tree *, call_tree_free)
// Refuses, with no effect, a profile that lacks the sample type.
int call_tree_add(struct call_tree *tree, const struct profile *profile, enum side side,
                  struct error *error);

// For the files that build a tree.
string_id call_tree_intern(struct call_tree *tree, const char *text);
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, string_id name);
void call_tree_count(struct call_tree *tree, uint32_t node, uint32_t group, struct amount amount);
size_t call_tree_memory(const struct call_tree *tree);
// Folds the lightest calls until the tree takes about half of its limit. All ids change.
void call_tree_prune(struct call_tree *tree);

static inline const char *call_tree_string(const struct call_tree *tree, string_id id)
{
    return intern_bytes(&tree->strings, id);
}

static inline const struct call_site *call_tree_site(const struct call_tree *tree, uint32_t id)
{
    return intern_bytes(&tree->sites, id);
}

// Sums stop at a bound that leaves room to add or subtract two of them.
static inline int64_t bounded_sum(int64_t a, int64_t b)
{
    const int64_t bound = INT64_MAX / 2;
    return MIN(MAX(a + MIN(MAX(b, -bound), bound), -bound), bound);
}

static inline void amount_add(struct amount *sum, struct amount more)
{
    for (int side = 0; side < SIDE_COUNT; side++)
        sum->of[side] = bounded_sum(sum->of[side], more.of[side]);
}

// What a table shows: without a base, just the value.
static inline int64_t amount_change(struct amount amount)
{
    return amount.of[SIDE_SHOWN] - amount.of[SIDE_BASE];
}

// What a flame graph gives room to, so that code that is gone still shows.
static inline int64_t amount_weight(struct amount amount)
{
    return llabs(amount.of[SIDE_SHOWN]) + llabs(amount.of[SIDE_BASE]);
}
