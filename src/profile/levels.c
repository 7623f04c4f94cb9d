#include "profile/levels.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "profile/kind.h"

bool type_is_level(const char *type)
{
    return text_after(type, "inuse_");
}

bool profile_has_levels(const struct profile *profile)
{
    VEC_FOREACH (type, &profile->sample_types) {
        if (type_is_level(profile_string(profile, type->type)))
            return kind_of(profile) != &KINDS[KIND_OOM];
    }
    return false;
}

static int64_t end_of(const struct profile *profile)
{
    int64_t start = MAX(profile->time_nanos, 0);
    return start + MIN(MAX(profile->duration_nanos, 0), INT64_MAX - start);
}

// FNV-1a, and never 0. Stored files have these, so it must not change.
static uint64_t hash_of(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325ULL;
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3ULL;
    return hash | 1;
}

static struct reading_stamp stamp_of(const struct profile *profile, const char *host)
{
    return (struct reading_stamp){
        .host = hash_of(host), .since = MAX(profile->time_nanos, 0), .at = end_of(profile)};
}

static bool parse_stamp(const char *comment, struct reading_stamp *stamp)
{
    const char *fields = text_after(comment, LEVELS_COMMENT);
    return fields &&
           sscanf(fields, "%16" SCNx64 " %19" SCNd64 " %19" SCNd64 " %16" SCNx64, &stamp->host,
                  &stamp->since, &stamp->at, &stamp->targets) == 4 &&
           stamp->since >= 0 && stamp->at >= stamp->since;
}

void levels_read_stamps(const struct profile *profile, reading_stamps *out)
{
    size_t before = out->count;
    VEC_FOREACH (id, &profile->comments) {
        struct reading_stamp stamp;
        if (out->count - before < LEVELS_MAX_READINGS &&
            parse_stamp(profile_string(profile, *id), &stamp))
            vec_push(out, stamp);
    }
    if (out->count > before)
        return;
    const struct profile_label *host =
        profile_sample_count(profile) && profile->time_nanos > 0
            ? profile_find_label(profile, profile_sample(profile, 0)->labels, "host")
            : NULL;
    vec_push(out, host ? stamp_of(profile, profile_string(profile, host->text))
                       : (struct reading_stamp){0});
}

bool levels_are_dated(const struct profile *profile)
{
    AUTO_FREE reading_stamps stamps = {0};
    levels_read_stamps(profile, &stamps);
    return stamps.items[0].host && profile_has_levels(profile);
}

int64_t levels_time(const struct profile *profile)
{
    AUTO_FREE reading_stamps stamps = {0};
    levels_read_stamps(profile, &stamps);
    int64_t time = 0;
    VEC_FOREACH (stamp, &stamps)
        time = MAX(time, stamp->at);
    return time ?: end_of(profile);
}

void levels_add_stamp(struct profile *profile, struct reading_stamp stamp)
{
    profile_add_comment(profile, LEVELS_COMMENT "%" PRIx64 " %" PRId64 " %" PRId64 " %" PRIx64,
                        stamp.host, stamp.since, stamp.at, stamp.targets);
}

void levels_name_origin(struct profile *profile, const char *host, const char *targets)
{
    if (!profile_has_levels(profile) || (profile_sample_count(profile) && !targets))
        return;
    struct reading_stamp stamp = stamp_of(profile, host);
    stamp.targets = targets ? hash_of(targets) : 0;
    levels_add_stamp(profile, stamp);
}
