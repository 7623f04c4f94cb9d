// Decides which sites of a call tree are one function, and gives each function a title of its own.
#include "base/text.h"
#include "report/places.h"
#include "report/wait_rows.h"

struct member {
    uint64_t key; // what the rule at hand sorts the members of one name by
    uint32_t site;
    string_id name;
    struct site_places places;
};

struct sorter {
    struct call_tree *tree;
    struct places places;
    VEC(struct member) members;
    uint32_t *leaders; // for each site, another of the same function: a union-find forest
};

static void sorter_free(struct sorter *sorter)
{
    places_free(&sorter->places);
    vec_free(&sorter->members);
    free(sorter->leaders);
}

static uint32_t leader_of(struct sorter *sorter, uint32_t site)
{
    uint32_t *leaders = sorter->leaders;
    while (leaders[site] != site)
        site = leaders[site] = leaders[leaders[site]];
    return site;
}

// The leader's places stand for the function, so it is a physical frame with a file if one is.
static int rank_of(const struct sorter *sorter, uint32_t id)
{
    const struct call_site *site = call_tree_site(sorter->tree, id);
    bool has_source = sorter->places.of_sites.items[id].source != NO_PLACE;
    return 4 * has_source + 2 * !site->is_inlined + !site->is_before_start;
}

static void join(struct sorter *sorter, uint32_t a, uint32_t b)
{
    a = leader_of(sorter, a);
    b = leader_of(sorter, b);
    if (rank_of(sorter, a) >= rank_of(sorter, b))
        sorter->leaders[b] = a;
    else
        sorter->leaders[a] = b;
}

// ---- The rules ----

// Members with one name and one key.
struct run {
    const struct member *items;
    size_t count;
};

static bool always(UNUSED struct sorter *sorter, UNUSED struct run run)
{
    return true;
}

static const char *suffix_of(const struct sorter *sorter, const struct member *member)
{
    const struct call_site *site = call_tree_site(sorter->tree, member->site);
    return strrchr(text_basename(call_tree_string(sorter->tree, site->file)), '.');
}

// A frame's file is that of its line, so with #include or #line one function has several, such as
// parser.c and parser.y. Two static functions in .c files may also start at the same line by
// chance.
static bool has_included_lines(struct sorter *sorter, struct run run)
{
    if (!run.items->places.binary || !call_tree_site(sorter->tree, run.items->site)->start_line)
        return false;
    VEC_FOREACH (member, &run) {
        if (call_tree_site(sorter->tree, member->site)->is_before_start ||
            !text_equal(suffix_of(sorter, member), suffix_of(sorter, run.items)))
            return true;
    }
    return false;
}

// Then a frame that was recorded without lines can only be that function.
static bool has_one_function_with_a_file(struct sorter *sorter, struct run run)
{
    const struct member *first = NULL;
    VEC_FOREACH (member, &run) {
        if (!member->places.source)
            continue;
        first = first ?: member;
        if (leader_of(sorter, member->site) != leader_of(sorter, first->site))
            return false;
    }
    return true;
}

// Then the copies that are inlined into other binaries are that function too.
static bool has_one_physical_binary(struct sorter *sorter, struct run run)
{
    const struct member *first = NULL;
    VEC_FOREACH (member, &run) {
        if (call_tree_site(sorter->tree, member->site)->is_inlined)
            continue;
        first = first ?: member;
        if (member->places.binary != first->places.binary)
            return false;
    }
    return run.items->places.source != NO_PLACE;
}

// In this order, each joins the members of a name that agree in these fields, if they pass its
// test.
static const struct rule {
    bool by_binary, by_source, by_start_line;
    bool (*is_one_function)(struct sorter *sorter, struct run run);
} RULES[] = {
    {.by_binary = true, .by_source = true, .is_one_function = always},
    {.by_binary = true, .by_start_line = true, .is_one_function = has_included_lines},
    {.by_binary = true, .is_one_function = has_one_function_with_a_file},
    {.by_source = true, .is_one_function = has_one_physical_binary},
};

static int compare_members(const void *first, const void *second)
{
    const struct member *a = first, *b = second;
    return COMPARE(a->name, b->name) ?: COMPARE(a->key, b->key) ?: COMPARE(a->site, b->site);
}

static struct run run_at(const struct sorter *sorter, size_t first, bool by_key)
{
    struct run run = {.items = &sorter->members.items[first]};
    while (first + run.count < sorter->members.count &&
           run.items[run.count].name == run.items->name &&
           (!by_key || run.items[run.count].key == run.items->key))
        run.count++;
    return run;
}

static void apply(struct sorter *sorter, const struct rule *rule)
{
    VEC_FOREACH (member, &sorter->members) {
        uint32_t start_line = call_tree_site(sorter->tree, member->site)->start_line;
        member->key = (uint64_t)(rule->by_binary ? member->places.binary : 0) << 32 |
                      (rule->by_source ? member->places.source : 0) |
                      (rule->by_start_line ? start_line : 0);
    }
    vec_sort(&sorter->members, compare_members);
    for (size_t first = 0; first < sorter->members.count;) {
        struct run run = run_at(sorter, first, true);
        if (rule->is_one_function(sorter, run)) {
            VEC_FOREACH (member, &run)
                join(sorter, run.items->site, member->site);
        }
        first += run.count;
    }
}

// ---- Titles ----

// `uses` counts, for each place, the functions of this name that are there.
static string_id title_of(struct sorter *sorter, const struct member *leader, const int *uses)
{
    uint32_t source = leader->places.source, binary = leader->places.binary;
    if (binary && uses[binary] == 1)
        source = NO_PLACE;
    else if (source && uses[source] == 1)
        binary = NO_PLACE;
    if (!source && !binary)
        return leader->name;
    // A crafted profile can put one huge name in a million files.
    size_t limit = sorter->tree->options.memory_limit;
    if (limit && call_tree_memory(sorter->tree) > 2 * limit) {
        AUTO_FREE char *number = xasprintf("[function %u]", leader->site);
        return call_tree_intern(sorter->tree, number);
    }
    char *const *names = sorter->places.names.items;
    AUTO_FREE char *title = xasprintf("%s [%s%s%s]", call_tree_string(sorter->tree, leader->name),
                                      names[source], source && binary ? " in " : "", names[binary]);
    return call_tree_intern(sorter->tree, title);
}

// Returns the number of functions.
static size_t count_uses(struct sorter *sorter, struct run run, int step, int *uses)
{
    size_t functions = 0;
    VEC_FOREACH (member, &run) {
        if (leader_of(sorter, member->site) != member->site)
            continue;
        uses[member->places.source] += step;
        uses[member->places.binary] += step;
        functions++;
    }
    return functions;
}

static void give_titles(struct sorter *sorter)
{
    string_id *titles = sorter->tree->titles.items;
    AUTO_FREE int *uses = xcalloc(sorter->places.names.count, sizeof(*uses));
    for (size_t first = 0; first < sorter->members.count;) {
        struct run run = run_at(sorter, first, false);
        bool collides = count_uses(sorter, run, 1, uses) > 1;
        VEC_FOREACH (member, &run) {
            if (leader_of(sorter, member->site) == member->site)
                titles[member->site] = collides ? title_of(sorter, member, uses) : member->name;
        }
        VEC_FOREACH (member, &run)
            titles[member->site] = titles[leader_of(sorter, member->site)];
        count_uses(sorter, run, -1, uses);
        first += run.count;
    }
}

void call_tree_finish(struct call_tree *tree)
{
    for (int side = 0; side < SIDE_COUNT; side++)
        tree->sides[side].duration = coverage_duration(&tree->sides[side].coverage);
    size_t count = intern_count(&tree->sites);
    CLEANUP(sorter_free)
    struct sorter sorter = {
        .tree = tree,
        .places = places_of(tree),
        .leaders = xcalloc(count, sizeof(*sorter.leaders)),
    };
    for (uint32_t site = CALL_TREE_ROOT + 1; site < count; site++) {
        sorter.leaders[site] = site;
        vec_push(&sorter.members, {.site = site,
                                   .name = call_tree_site(tree, site)->name,
                                   .places = sorter.places.of_sites.items[site]});
    }
    for (size_t i = 0; i < ARRAY_SIZE(RULES); i++)
        apply(&sorter, &RULES[i]);
    vec_reset_to_zeros(&tree->titles, count);
    tree->titles.items[CALL_TREE_ROOT] = call_tree_site(tree, CALL_TREE_ROOT)->name;
    give_titles(&sorter);
    wait_set_idle_aside(tree);
}
