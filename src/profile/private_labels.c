#include "profile/private_labels.h"

#include "profile/merge.h"

bool private_labels_drop(struct profile **profile, const string_list *allowed)
{
    const char *mark = PROFILE_PROGRAM_LABEL_UNIT;
    if (intern_find(&(*profile)->strings, mark, strlen(mark)) == INTERN_NONE)
        return false;
    AUTO_VEC(const char *) keys = {0};
    vec_append(&keys, allowed->items, allowed->count);
    vec_push(&keys, NULL);
    CLEANUP(profile_freep) struct profile *original = *profile;
    *profile = profile_copy(original, &(struct merge_options){.kept_program_labels = keys.items,
                                                              .keeps_moments = true});
    return true;
}
