#include "recorder/aliases.h"

void aliases_free(struct aliases *aliases)
{
    VEC_FOREACH (function, &aliases->functions)
        vec_free(&function->lines);
    vec_free(&aliases->functions);
    intern_free(&aliases->keys);
}

size_t aliases_memory(const struct aliases *aliases)
{
    return intern_memory(&aliases->keys) + aliases->line_count * sizeof(struct aliased_line) +
           aliases->functions.capacity * sizeof(struct aliased_function);
}

void aliases_add(struct aliases *aliases, struct profile *profile, uint32_t line,
                 struct alias alias)
{
    struct profile_line *lines = profile->lines.items;
    uint32_t own = lines[line].function;
    const struct profile_function *function = profile_function(profile, own);
    uint32_t key[] = {function->filename, function->start_line, alias.identity};
    uint32_t id = intern_add_record(&aliases->keys, key, sizeof(key));
    if (id == aliases->functions.count)
        vec_push(&aliases->functions, {.function = own, .rank = alias.rank});
    struct aliased_function *known = &aliases->functions.items[id];
    bool is_better = alias.rank > known->rank;
    if (is_better || (alias.rank == known->rank && own != known->function && !known->has_rival)) {
        known->function = own;
        known->rank = alias.rank;
        known->has_rival = !is_better;
        VEC_FOREACH (earlier, &known->lines)
            lines[earlier->index].function = is_better ? own : earlier->function;
    }
    if (!known->has_rival)
        lines[line].function = known->function;
    vec_push(&known->lines, {line, own});
    aliases->line_count++;
}
