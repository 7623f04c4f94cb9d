// The stacks of any number of profiles, added up by where their frames are. It keeps one sample
// type, for two sides: the profiles to show, and the base that they are compared with.
#pragma once

#include "base/error.h"
#include "profile/coverage.h"
#include "report/filter.h"
#include "report/frame_kind.h"
#include "report/tracks.h"
#include "report/wait_frames.h"

#define CALL_TREE_ROOT 0
#define CALL_TREE_PRUNED_NOTE                                                                      \
    "to fit in memory, the lightest calls are folded into " PROFILE_OTHER_FRAME
// Eight times what profd records. A deeper stack loses its root end.
#define CALL_TREE_MAX_DEPTH 16384
// In the frame of a state, such as "[sleeping: lock]".
#define CALL_TREE_REASON_SEPARATOR ": "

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
    bool keeps_lines; // each line of a function then has a node of its own
    // Ends each stack of an off-CPU or wall profile at the call that waits, with a frame for its
    // state, and sets idle time aside.
    bool explains_waits;
    size_t memory_limit; // past it, the lightest calls are folded; 0 for no limit
    size_t max_moments;  // that its tracks may hold; 0 for no tracks
};

// Frames that give a tree its structure.
enum site_mark {
    MARK_NONE,
    MARK_LABEL,
    MARK_RUNNING,
    MARK_WAITING,
    MARK_IDLE,
    MARK_WAKER, // the frames below it are another thread's
};

static inline bool site_mark_is_state(enum site_mark mark)
{
    return mark == MARK_RUNNING || mark == MARK_WAITING || mark == MARK_IDLE;
}

// Where a frame is. Strings are in the tree's table.
struct call_site {
    string_id name, file, module;
    uint32_t line, start_line;
    uint8_t kind; // enum frame_kind
    uint8_t mark; // enum site_mark
    bool is_inlined;
    bool is_before_start; // the line, even if not kept; so it is in another file than the start
};

// Siblings may be one function; an outline joins them.
struct call_node {
    uint32_t parent; // always a lower index
    uint32_t site;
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
    int64_t start, end;
    struct coverage coverage;
    int64_t duration; // call_tree_finish takes this from the coverage
    int64_t unfiltered_total;
    uint64_t lost, thinned; // from the comments
};

// Finds an item of a vector by the two numbers that it starts with.
struct pair_index {
    uint32_t *slots; // position + 1, or 0 when empty
    size_t slot_count;
};

// Read the fields freely.
struct call_tree {
    struct call_tree_options options;
    char *type, *unit;  // NULL before the first profile
    bool is_level;      // the type tells what is held at each side's end
    const char *caveat; // of the first profile whose kind has one, or NULL
    char *event;        // that the profiles count, or NULL
    struct call_side sides[SIDE_COUNT];
    bool has_base;
    bool is_pruned;
    bool has_folded_input;    // a profile had PROFILE_FOLDED_COMMENT
    bool has_only_leaf_lines; // callers' lines multiply the paths, so they are the first to go

    bool has_waits;      // that were explained
    int64_t active_time; // of the samples that are not idle, in nanoseconds
    struct amount idle;  // that call_tree_finish took out
    char *idle_words;    // a line on that and its largest parts, or NULL
    struct wait_frame_cache wait_frames;
    // While a slice is added: waits_find_idle() of the whole profile. Else NULL.
    const struct intern *idle_in_whole;

    struct intern strings;
    struct intern sites;      // struct call_site; the first is the root's
    struct intern groups;     // arrays of struct call_label; the first is empty
    struct intern label_keys; // all that were seen, grouped by or not
    VEC(struct call_node) nodes;
    VEC(struct call_cell) cells;
    struct pair_index node_index, cell_index;
    // For each site, its function's name, or "parse [a.py]" where that is not the only parse. Sites
    // are one function if they have one title. call_tree_finish fills this.
    VEC(string_id) titles;
    struct tracks tracks;
};

struct call_tree *call_tree_new(const struct call_tree_options *options);
void call_tree_free(struct call_tree *tree);
DEFINE_CLEANUP(struct call_tree *, call_tree_free)
// The position of the tree's sample type in a profile. The first profile sets the type.
int call_tree_choose_column(struct call_tree *tree, const struct profile *profile,
                            struct error *error);
// Refuses, with no effect, a profile that lacks the sample type. It adds up levels like any other
// value, so give it only those that stand.
int call_tree_add(struct call_tree *tree, const struct profile *profile, enum side side,
                  struct error *error);

// Call this after the last profile, before the tree is shown.
void call_tree_finish(struct call_tree *tree);

// For the files that build a tree.
string_id call_tree_intern(struct call_tree *tree, const char *text);
// The site of a frame that is only a name.
uint32_t call_tree_marker(struct call_tree *tree, const char *name);
uint32_t call_tree_mark(struct call_tree *tree, const char *name, enum site_mark mark);
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t site);
// Returns the cell.
uint32_t call_tree_count(struct call_tree *tree, uint32_t node, uint32_t group,
                         struct amount amount);
// For each node, the weight of the samples at and below it. Free the result.
float *call_tree_weights(const struct call_tree *tree);
size_t call_tree_memory(const struct call_tree *tree);
// Drops lines, and then folds the lightest calls, until the tree takes about half of its limit.
// All ids change.
void call_tree_prune(struct call_tree *tree);

static inline const char *call_tree_string(const struct call_tree *tree, string_id id)
{
    return intern_bytes(&tree->strings, id);
}

static inline const struct call_site *call_tree_site(const struct call_tree *tree, uint32_t id)
{
    return intern_bytes(&tree->sites, id);
}

static inline uint32_t call_tree_node_of(const struct call_tree *tree,
                                         const struct track_moment *moment)
{
    return tree->cells.items[tree->tracks.samples.items[moment->sample].cell].node;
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
