// Makes a CPU profile one of another kind, whose values come from moments on standard input: a line
// "SAMPLE TID TIME SPAN VALUE" each. With a span of -1, the value gets no moment.
// Usage: add_moments FILE KIND > PROFILE
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "profile/kind.h"
#include "profile/pprof.h"

static void change_kind(struct profile *profile, const struct kind *kind)
{
    profile->sample_types.count = 0;
    kind_describe(kind, profile);
    if (kind != &KINDS[KIND_CPU] && kind != &KINDS[KIND_WALL])
        profile->period = 1;
    memset(profile->values.items, 0, profile->values.count * sizeof(*profile->values.items));
}

int main(int argc, char **argv)
{
    CLEANUP(profile_freep)
    struct profile *profile = argc == 3 ? pprof_read_file(argv[1], NULL) : NULL;
    if (!profile)
        return 1;
    FOR_EACH_KIND (kind, ALL_KINDS) {
        if (text_equal(KINDS[kind].name, argv[2]))
            change_kind(profile, &KINDS[kind]);
    }
    profile->has_moments = true;
    for (char line[256]; fgets(line, sizeof(line), stdin);) {
        char *rest = line;
        struct profile_moment moment = {.count = 1};
        moment.sample = strtoul(rest, &rest, 10);
        moment.tid = strtoul(rest, &rest, 10);
        moment.time = strtoll(rest, &rest, 10);
        moment.span = strtoll(rest, &rest, 10);
        moment.value = strtoll(rest, &rest, 10);
        profile_values(profile, moment.sample)[0] += moment.count;
        profile_values(profile, moment.sample)[1] += moment.value;
        if (moment.span >= 0)
            profile_add_moment(profile, moment);
    }
    return pprof_write(profile, STDOUT_FILENO, NULL) < 0;
}
