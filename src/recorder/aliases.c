#include "recorder/aliases.h"

void aliases_free(struct aliases *aliases)
{
    VEC_FOREACH (place, &aliases->places)
        vec_free(&place->members);
    VEC_FOREACH (identity, &aliases->identities)
        vec_free(&identity->lines);
    vec_free(&aliases->places);
    vec_free(&aliases->identities);
    intern_free(&aliases->place_keys);
    intern_free(&aliases->identity_keys);
}

size_t aliases_memory(const struct aliases *aliases)
{
    return intern_memory(&aliases->place_keys) + intern_memory(&aliases->identity_keys) +
           aliases->line_count * sizeof(struct aliased_line) +
           aliases->places.capacity * sizeof(struct aliased_place) +
           aliases->identities.capacity * (sizeof(struct aliased_identity) + sizeof(uint32_t));
}

static void name_lines(struct profile *profile, const struct aliased_place *place,
                       const struct aliased_identity *identity, size_t first)
{
    bool shares = !place->has_rival && identity->function == place->function;
    for (size_t i = first; i < identity->lines.count; i++) {
        const struct aliased_line *line = &identity->lines.items[i];
        profile->lines.items[line->index].function = shares ? place->function : line->function;
    }
}

void aliases_add(struct aliases *aliases, struct profile *profile, uint32_t line,
                 struct alias alias)
{
    uint32_t own = profile->lines.items[line].function;
    const struct profile_function *function = profile_function(profile, own);
    uint32_t place_key[] = {function->filename, function->start_line};
    uint32_t key[] = {intern_add_record(&aliases->place_keys, place_key, sizeof(place_key)),
                      alias.identity};
    if (key[0] == aliases->places.count)
        vec_push(&aliases->places, {.function = own, .rank = alias.rank});
    struct aliased_place *place = &aliases->places.items[key[0]];
    uint32_t id = intern_add_record(&aliases->identity_keys, key, sizeof(key));
    if (id == aliases->identities.count) {
        vec_push(&aliases->identities, {.function = INTERN_NONE});
        vec_push(&place->members, id);
    }
    struct aliased_identity *identity = &aliases->identities.items[id];
    vec_push(&identity->lines, {line, own});
    aliases->line_count++;

    bool is_better = alias.rank > place->rank;
    if (is_better || (alias.rank == place->rank && own != place->function && !place->has_rival)) {
        place->function = own;
        place->rank = alias.rank;
        place->has_rival = !is_better;
        VEC_FOREACH (member, &place->members)
            name_lines(profile, place, &aliases->identities.items[*member], 0);
    }
    bool is_news = own == place->function && identity->function != own;
    if (is_news)
        identity->function = own;
    name_lines(profile, place, identity, is_news ? 0 : identity->lines.count - 1);
}
