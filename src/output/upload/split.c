#include "output/upload/split.h"

#include <xxhash.h>

#include "base/clock.h"
#include "base/text.h"
#include "output/upload/snapshot.h"
#include "profile/fold.h"
#include "profile/kind.h"
#include "profile/levels.h"
#include "profile/merge.h"

// Upper bounds on the encoded size of each kind of entry, with its tags and lengths.
#define HEADER_BYTES 384
#define STRING_BYTES 4
#define MAPPING_BYTES 64
#define FUNCTION_BYTES 26
#define LOCATION_BYTES 26
#define LINE_BYTES 18
#define SAMPLE_BYTES 12
#define FRAME_BYTES 3
#define VALUE_BYTES 10
#define LABEL_BYTES 12
// Samples share frames, so their size falls more slowly than their number.
#define FOLDING_MARGIN 0.9

// Adds up the size of a part: the samples of one series within one piece. For each entry of the
// profile it holds the number of the last part that paid for it.
struct meter {
    const struct profile *profile;
    uint32_t part;
    uint32_t *strings, *mappings, *functions, *locations;
};

struct place {
    uint64_t hash; // of the series' labels, which unlike its id is the same in the rest
    uint32_t series, sample;
};

struct split {
    struct meter meter;
    struct series_index index;
    VEC(struct place) order;
    bool *is_sent; // for each sample
    uint64_t pieces_sent;
    const char *caveat; // of the profile's kind, or NULL
};

static bool is_new(const struct meter *meter, uint32_t *paid, uint32_t id)
{
    bool was_paid = paid[id] == meter->part;
    paid[id] = meter->part;
    return id && !was_paid;
}

static size_t string_bytes(struct meter *meter, string_id id)
{
    if (!is_new(meter, meter->strings, id))
        return 0;
    return STRING_BYTES + intern_size(&meter->profile->strings, id);
}

static size_t function_bytes(struct meter *meter, uint32_t id)
{
    if (!is_new(meter, meter->functions, id))
        return 0;
    const struct profile_function *function = profile_function(meter->profile, id);
    size_t bytes = FUNCTION_BYTES + string_bytes(meter, function->name);
    bytes += string_bytes(meter, function->system_name);
    return bytes + string_bytes(meter, function->filename);
}

static size_t location_bytes(struct meter *meter, uint32_t id)
{
    if (!is_new(meter, meter->locations, id))
        return 0;
    const struct profile *profile = meter->profile;
    const struct profile_location *location = profile_location(profile, id);
    size_t bytes = LOCATION_BYTES;
    if (is_new(meter, meter->mappings, location->mapping)) {
        const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
        bytes += MAPPING_BYTES + string_bytes(meter, mapping->filename);
        bytes += string_bytes(meter, mapping->build_id);
    }
    for (size_t i = 0; i < location->line_count; i++) {
        uint32_t function = profile->lines.items[location->first_line + i].function;
        bytes += LINE_BYTES + function_bytes(meter, function);
    }
    return bytes;
}

static size_t sample_bytes(struct meter *meter, struct profile_sample sample)
{
    size_t depth;
    const uint32_t *locations = profile_stack(meter->profile, sample.stack, &depth);
    size_t bytes = SAMPLE_BYTES + VALUE_BYTES * meter->profile->sample_types.count;
    for (size_t i = 0; i < depth; i++)
        bytes += FRAME_BYTES + location_bytes(meter, locations[i]);
    size_t count;
    const struct profile_label *labels = profile_labels(meter->profile, sample.labels, &count);
    for (size_t i = 0; i < count; i++) {
        if (link_is_label(meter->profile, &labels[i]))
            bytes += LABEL_BYTES + string_bytes(meter, labels[i].key) +
                     string_bytes(meter, labels[i].text);
    }
    return bytes;
}

// These say what a profile is. Others hold counts, as of lost samples, which would be added up.
static bool is_in_each_piece(const struct split *split, const char *comment)
{
    return text_equal(comment, split->caveat) || text_after(comment, KIND_EVENT_COMMENT) ||
           text_after(comment, LEVELS_COMMENT);
}

static size_t start_part(struct split *split, uint32_t series)
{
    struct meter *meter = &split->meter;
    meter->part++;
    size_t count, bytes = HEADER_BYTES;
    const struct profile_label *labels = series_labels(&split->index, series, &count);
    for (size_t i = 0; i < count; i++) {
        bytes += string_bytes(meter, labels[i].key);
        bytes += string_bytes(meter, labels[i].text);
    }
    VEC_FOREACH (comment, &meter->profile->comments) {
        if (!split->pieces_sent ||
            is_in_each_piece(split, profile_string(meter->profile, *comment)))
            bytes += STRING_BYTES + string_bytes(meter, *comment);
    }
    return bytes;
}

static uint64_t hash_labels(const struct split *split, uint32_t series)
{
    const struct profile *profile = split->meter.profile;
    size_t count;
    uint64_t sum = 0;
    const struct profile_label *labels = series_labels(&split->index, series, &count);
    for (size_t i = 0; i < count; i++) {
        const char *key = profile_string(profile, labels[i].key);
        const char *text = profile_string(profile, labels[i].text);
        sum += XXH3_64bits_withSeed(text, strlen(text), XXH3_64bits(key, strlen(key)));
    }
    return sum;
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    if (a->hash != b->hash)
        return COMPARE(a->hash, b->hash);
    return COMPARE(a->series, b->series) ?: COMPARE(a->sample, b->sample);
}

struct split *split_new(const struct profile *profile)
{
    struct split *split = NEW(struct split);
    split->meter = (struct meter){
        .profile = profile,
        .strings = xcalloc(intern_count(&profile->strings), sizeof(uint32_t)),
        .mappings = xcalloc(profile->mappings.count + 1, sizeof(uint32_t)),
        .functions = xcalloc(intern_count(&profile->functions) + 1, sizeof(uint32_t)),
        .locations = xcalloc(profile->locations.count + 1, sizeof(uint32_t)),
    };
    split->index = series_index_of(profile);
    AUTO_FREE uint64_t *hashes = xcalloc(split->index.first_set.count + 1, sizeof(*hashes));
    for (size_t index = 0; index < profile_sample_count(profile); index++) {
        uint32_t series = split->index.of_set.items[profile_sample(profile, index)->labels];
        hashes[series] = hashes[series] ?: hash_labels(split, series);
        vec_push(&split->order, {.hash = hashes[series], .series = series, .sample = index});
    }
    vec_sort(&split->order, compare_places);
    split->is_sent = xcalloc(split->order.count + 1, sizeof(bool));
    const struct kind *kind = kind_of(profile);
    split->caveat = kind ? kind->caveat : NULL;
    return split;
}

void split_free(struct split *split)
{
    if (!split)
        return;
    free(split->meter.strings);
    free(split->meter.mappings);
    free(split->meter.functions);
    free(split->meter.locations);
    series_index_free(&split->index);
    vec_free(&split->order);
    free(split->is_sent);
    free(split);
}

static bool starts_series(const struct split *split, size_t position)
{
    const struct place *place = &split->order.items[position];
    return position == 0 || position == split->order.count || place->series != place[-1].series;
}

static struct piece cut_anywhere(struct split *split, size_t first, struct split_limits limits)
{
    struct meter *meter = &split->meter;
    struct piece piece = {.first = first, .end = first};
    size_t part_samples = 0;
    for (; piece.end < split->order.count; piece.end++) {
        const struct place *place = &split->order.items[piece.end];
        size_t bytes = 0;
        if (piece.end == first || starts_series(split, piece.end)) {
            bytes = start_part(split, place->series);
            part_samples = 0;
        }
        bytes += sample_bytes(meter, *profile_sample(meter->profile, place->sample));
        bool is_full = piece.bytes + bytes > limits.max_bytes || part_samples == limits.max_samples;
        if (is_full && piece.end > first)
            break;
        piece.bytes += bytes;
        part_samples++;
    }
    return piece;
}

size_t split_bytes(struct split *split)
{
    struct split_limits none = {.max_samples = SIZE_MAX, .max_bytes = SIZE_MAX};
    return cut_anywhere(split, 0, none).bytes;
}

struct piece split_cut(struct split *split, size_t first, struct split_limits limits)
{
    struct piece piece = cut_anywhere(split, first, limits);
    if (!limits.keeps_series_whole || starts_series(split, piece.end))
        return piece;
    while (piece.end > first && !starts_series(split, piece.end))
        piece.end--;
    if (piece.end > first)
        return piece;
    do
        piece.end++;
    while (!starts_series(split, piece.end));
    piece.bytes = limits.max_bytes;
    piece.folded_samples = limits.max_samples;
    return piece;
}

static bool is_not_marked(UNUSED const struct profile *profile, size_t sample, void *marks)
{
    return !((const bool *)marks)[sample];
}

static struct profile *copy_without(const struct split *split, bool *left_out)
{
    struct merge_options options = {.keep_sample = is_not_marked, .context = left_out};
    struct profile *copy = profile_copy(split->meter.profile, &options);
    if (copy->time_nanos && !snapshot_is_in(copy))
        copy->time_nanos +=
            MIN(split->pieces_sent * MILLISECOND, (uint64_t)(INT64_MAX - copy->time_nanos));
    size_t kept = 0;
    VEC_FOREACH (comment, &copy->comments) {
        if (!split->pieces_sent || is_in_each_piece(split, profile_string(copy, *comment)))
            copy->comments.items[kept++] = *comment;
    }
    copy->comments.count = kept;
    return copy;
}

// Takes the profile over.
static struct profile *fold_to_fit(struct profile *profile, struct piece piece)
{
    for (size_t wanted = SIZE_MAX; wanted > 1;) {
        struct split *split = split_new(profile);
        size_t bytes = split_bytes(split), count = profile_sample_count(profile);
        split_free(split);
        if (bytes <= piece.bytes && count <= piece.folded_samples)
            break;
        wanted = MIN(wanted, count);
        if (bytes > piece.bytes)
            wanted =
                (size_t)((double)wanted * FOLDING_MARGIN * (double)piece.bytes / (double)bytes);
        wanted = MAX(MIN(wanted - (wanted > 1), piece.folded_samples), 1);
        CLEANUP(profile_freep) struct profile *folded = profile;
        profile_fold(folded, wanted);
        profile = profile_copy(folded, NULL);
    }
    return profile;
}

struct profile *split_copy(const struct split *split, struct piece piece)
{
    AUTO_FREE bool *left_out = xcalloc(split->order.count + 1, sizeof(bool));
    for (size_t i = 0; i < split->order.count; i++)
        left_out[split->order.items[i].sample] = i < piece.first || i >= piece.end;
    struct profile *copy = copy_without(split, left_out);
    return piece.folded_samples ? fold_to_fit(copy, piece) : copy;
}

void split_note_sent(struct split *split, struct piece piece)
{
    for (size_t i = piece.first; i < piece.end; i++)
        split->is_sent[split->order.items[i].sample] = true;
    split->pieces_sent++;
}

struct profile *split_rest(const struct split *split)
{
    return copy_without(split, split->is_sent);
}

struct membership {
    const struct series_index *index;
    uint32_t series;
};

static bool is_member(const struct profile *profile, size_t sample, void *context)
{
    const struct membership *wanted = context;
    return wanted->index->of_set.items[profile_sample(profile, sample)->labels] == wanted->series;
}

struct profile *split_series(const struct profile *piece, const struct series_index *index,
                             uint32_t series)
{
    static const char *const link_labels[] = {TRACE_ID_LABEL, SPAN_ID_LABEL, NULL};
    struct membership wanted = {.index = index, .series = series};
    struct merge_options options = {
        .keep_sample = is_member, .context = &wanted, .kept_labels = link_labels};
    return profile_copy(piece, &options);
}
