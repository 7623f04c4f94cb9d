#include "profile/merge_header.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/kind.h"
#include "profile/levels.h"
#include "profile/peaks.h"

// Sources that each bring a comment of their own must not bury the result in them.
#define MAX_COMMENTS 64

static const char *const COUNTERS[MERGE_COUNTER_COUNT] = {
    PROFILE_LOST_COMMENT, PROFILE_TRUNCATED_COMMENT, PROFILE_THINNED_COMMENT,
    PROFILE_DROPPED_LABELS_COMMENT};

void merge_header_free(struct merge_header *header)
{
    vec_free(&header->columns);
    coverage_free(&header->coverage);
}

static string_id copy_string(struct profile *result, const struct profile *source, string_id id)
{
    return profile_add_string(result, profile_string(source, id));
}

static void adopt_types(struct profile *result, const struct profile *source)
{
    VEC_FOREACH (type, &source->sample_types)
        profile_add_sample_type(result, profile_string(source, type->type),
                                profile_string(source, type->unit));
    result->period_type.type = copy_string(result, source, source->period_type.type);
    result->period_type.unit = copy_string(result, source, source->period_type.unit);
    result->default_sample_type = copy_string(result, source, source->default_sample_type);
    result->drop_frames = copy_string(result, source, source->drop_frames);
    result->keep_frames = copy_string(result, source, source->keep_frames);
    result->doc_url = copy_string(result, source, source->doc_url);
}

int merge_header_match_types(struct merge_header *header, struct profile *result,
                             const struct profile *source, struct error *error)
{
    bool is_first = !header->has_types;
    if (is_first)
        adopt_types(result, source);
    header->has_types = true;
    header->columns.count = 0;
    size_t count = source->sample_types.count;
    VEC_FOREACH (ours, &result->sample_types) {
        const char *type = profile_string(result, ours->type);
        const char *unit = profile_string(result, ours->unit);
        // Start at our own position, as a profile may list one type twice.
        size_t position = header->columns.count, tried = 0;
        for (; tried < count; tried++, position++) {
            struct profile_value_type theirs = source->sample_types.items[position % count];
            if (text_equal(profile_string(source, theirs.type), type) &&
                text_equal(profile_string(source, theirs.unit), unit))
                break;
        }
        if (tried == count)
            return error_set(error, EINVAL, "it lacks the sample type %s/%s of the other profiles",
                             type, unit);
        vec_push(&header->columns, position % count);
    }
    return is_first ? 0 : kind_check_event(source, kind_event_of(result), error);
}

static void add_comment(struct merge_header *header, struct profile *result, const char *comment)
{
    // These are true of their own profile alone.
    if (text_after(comment, LEVELS_COMMENT) || text_after(comment, PEAKS_COMMENT) ||
        text_after(comment, PROFILE_COARSE_COMMENT))
        return;
    for (size_t i = 0; i < MERGE_COUNTER_COUNT; i++) {
        const char *number = text_after(comment, COUNTERS[i]);
        uint64_t count;
        if (number && parse_number(number, 0, INT64_MAX, &count, NULL) == 0) {
            header->counters[i].seen = true;
            header->counters[i].sum += count;
            return;
        }
    }
    bool fits =
        result->comments.count < MAX_COMMENTS || text_equal(comment, PROFILE_FOLDED_COMMENT);
    if (fits && !profile_has_comment(result, comment))
        vec_push(&result->comments, profile_add_string(result, comment));
}

void merge_header_add(struct merge_header *header, struct profile *result,
                      const struct profile *source)
{
    result->period = MAX(result->period, source->period);
    coverage_add(&header->coverage, source);
    VEC_FOREACH (comment, &source->comments)
        add_comment(header, result, profile_string(source, *comment));
}

void merge_header_finish(struct merge_header *header, struct profile *result)
{
    result->time_nanos = coverage_start(&header->coverage);
    result->duration_nanos = coverage_duration(&header->coverage);
    for (size_t i = 0; i < MERGE_COUNTER_COUNT; i++) {
        if (header->counters[i].seen)
            profile_add_comment(result, "%s%" PRIu64, COUNTERS[i], header->counters[i].sum);
    }
}
