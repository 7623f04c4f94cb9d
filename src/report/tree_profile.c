#include "report/tree_profile.h"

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

struct profile *call_tree_to_profile(const struct call_tree *tree)
{
    struct profile *profile = profile_new();
    profile_add_sample_type(profile, tree->type, tree->unit);
    profile->time_nanos = tree->sides[SIDE_SHOWN].start;
    profile->duration_nanos = tree->sides[SIDE_SHOWN].duration;

    AUTO_FREE uint32_t *locations = xcalloc(intern_count(&tree->strings), sizeof(*locations));
    AUTO_VEC(uint32_t) stack = {0};
    VEC_FOREACH (cell, &tree->cells) {
        stack.count = 0;
        for (uint32_t id = cell->node; id != CALL_TREE_ROOT; id = tree->nodes.items[id].parent) {
            string_id name = tree->nodes.items[id].name;
            if (!locations[name])
                locations[name] = profile_add_named_location(profile, call_tree_string(tree, name));
            vec_push(&stack, locations[name]);
        }
        struct profile_sample sample = {profile_add_stack(profile, stack.items, stack.count),
                                        label_set_of(profile, tree, cell->group)};
        profile_add_sample(profile, sample, &cell->amount.of[SIDE_SHOWN]);
    }
    return profile;
}
