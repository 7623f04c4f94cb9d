#include "report/tree_profile.h"

#include <inttypes.h>

#include "profile/kind.h"

static uint32_t label_set_of(struct profile *profile, const struct call_tree *tree, uint32_t group)
{
    const struct call_label *labels = intern_bytes(&tree->groups, group);
    AUTO_VEC(struct profile_label) set = {0};
    for (size_t i = 0; i < intern_size(&tree->groups, group) / sizeof(*labels); i++)
        vec_push(&set,
                 {.key = profile_add_string(profile, call_tree_string(tree, labels[i].key)),
                  .text = profile_add_string(profile, call_tree_string(tree, labels[i].value))});
    return profile_add_label_set(profile, set.items, set.count);
}

struct maker {
    const struct call_tree *tree;
    struct profile *profile;
    uint32_t *mappings, *locations; // for each of the tree's strings, as a module and as a title
};

static string_id copy_string(const struct maker *maker, string_id id)
{
    return profile_add_string(maker->profile, call_tree_string(maker->tree, id));
}

static uint32_t mapping_of(const struct maker *maker, string_id module)
{
    if (module && !maker->mappings[module])
        maker->mappings[module] = profile_add_mapping(
            maker->profile, (struct profile_mapping){.filename = copy_string(maker, module),
                                                     .has_functions = true});
    return maker->mappings[module];
}

static uint32_t location_of(const struct maker *maker, uint32_t site_id)
{
    uint32_t *location = &maker->locations[maker->tree->titles.items[site_id]];
    if (*location)
        return *location;
    const struct call_site *site = call_tree_site(maker->tree, site_id);
    struct profile_function function = {.name = copy_string(maker, site->name),
                                        .filename = copy_string(maker, site->file)};
    struct profile_line line = {.function = profile_add_function(maker->profile, function)};
    *location = profile_add_location(maker->profile, mapping_of(maker, site->module), 0);
    profile_set_lines(maker->profile, *location, &line, 1);
    return *location;
}

struct profile *call_tree_to_profile(const struct call_tree *tree)
{
    struct profile *profile = profile_new();
    profile_add_sample_type(profile, tree->type, tree->unit);
    if (tree->event)
        kind_name_event(profile, tree->event);
    profile->time_nanos = tree->sides[SIDE_SHOWN].start;
    profile->duration_nanos = tree->sides[SIDE_SHOWN].duration;
    if (tree->sides[SIDE_SHOWN].lost)
        profile_add_comment(profile, PROFILE_LOST_COMMENT "%" PRIu64, tree->sides[SIDE_SHOWN].lost);
    if (tree->caveat)
        profile_add_comment(profile, "%s", tree->caveat);
    if (tree->has_folded_input)
        profile_add_comment(profile, PROFILE_FOLDED_COMMENT);

    AUTO_FREE uint32_t *mappings = xcalloc(intern_count(&tree->strings), sizeof(*mappings));
    AUTO_FREE uint32_t *locations = xcalloc(intern_count(&tree->strings), sizeof(*locations));
    struct maker maker = {
        .tree = tree, .profile = profile, .mappings = mappings, .locations = locations};
    AUTO_VEC(uint32_t) stack = {0};
    VEC_FOREACH (cell, &tree->cells) {
        stack.count = 0;
        for (uint32_t id = cell->node; id != CALL_TREE_ROOT; id = tree->nodes.items[id].parent)
            vec_push(&stack, location_of(&maker, tree->nodes.items[id].site));
        struct profile_sample sample = {profile_add_stack(profile, stack.items, stack.count),
                                        label_set_of(profile, tree, cell->group)};
        profile_add_sample(profile, sample, &cell->amount.of[SIDE_SHOWN]);
    }
    return profile;
}
