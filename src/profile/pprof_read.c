// Reads pprof straight from the wire. Tables may come in any order, so a first walk finds where
// each lies.
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/u64map.h"
#include "base/units.h"
#include "base/wire.h"
#include "profile/gzip.h"
#include "profile/pprof.h"
#include "profile/pprof_fields.h"
#include "profile/pprof_moments.h"

// A Mapping has the most fields.
#define MAX_FIELD 10
// In all. One byte of a file can repeat a comment of any length, and readers go through each.
#define MAX_COMMENT_BYTES (4 * MIB)

// From the file's ids to the profile's. Most files count from 1, which needs no hashing.
struct id_table {
    VEC(uint32_t) dense;
    struct u64map sparse;
};

// From the first to the last occurrence of a field.
struct extent {
    size_t start, end, count;
};

struct decoder {
    struct reader whole;
    struct extent extents[PROFILE_FIELD_LIMIT];
    struct profile *profile;
    const char *damage; // the first fault found
    size_t comment_bytes;
    VEC(string_id) strings;
    struct id_table mappings, functions, locations;
    // If the file has moments: its field, and what that refers to.
    struct reader moments;
    VEC(uint32_t) samples;
    uint32_t check;
    // Scratch space for one message.
    VEC(struct profile_line) lines;
    VEC(uint32_t) stack;
    VEC(int64_t) values;
    VEC(struct profile_label) labels;
};

static void require(struct decoder *decoder, bool condition, const char *damage)
{
    if (!condition && !decoder->damage)
        decoder->damage = damage;
}

static void require_whole(struct decoder *decoder, const struct reader *message)
{
    require(decoder, !message->failed, "a message is malformed or cut short");
}

static uint32_t find_id(const struct id_table *table, uint64_t id)
{
    if (id - 1 < table->dense.count)
        return table->dense.items[id - 1];
    return (uintptr_t)u64map_get(&table->sparse, id);
}

static void add_id(struct decoder *decoder, struct id_table *table, uint64_t id, uint32_t ours)
{
    require(decoder, id && !find_id(table, id), "an id is zero or used twice");
    if (id == table->dense.count + 1)
        vec_push(&table->dense, ours);
    else
        u64map_put(&table->sparse, id, (void *)(uintptr_t)ours);
}

static string_id string_at(struct decoder *decoder, uint64_t index)
{
    require(decoder, index < decoder->strings.count, "a string index is out of range");
    return index < decoder->strings.count ? decoder->strings.items[index] : 0;
}

static void add_comment(struct decoder *decoder, string_id comment)
{
    decoder->comment_bytes += strlen(profile_string(decoder->profile, comment)) + 1;
    require(decoder, decoder->comment_bytes <= MAX_COMMENT_BYTES, "its comments exceed 4 MiB");
    vec_push(&decoder->profile->comments, comment);
}

struct numbers {
    uint64_t field[MAX_FIELD + 1];
};

// The values of a message's scalar fields, by field number.
WIRE_INLINE struct numbers read_numbers(struct decoder *decoder, struct reader message)
{
    struct numbers numbers = {0};
    for (struct wire_field field; wire_next(&message, &field);) {
        if (field.number <= MAX_FIELD)
            numbers.field[field.number] = field.value;
    }
    require_whole(decoder, &message);
    return numbers;
}

static struct profile_value_type read_value_type(struct decoder *decoder, struct reader message)
{
    struct numbers type = read_numbers(decoder, message);
    return (struct profile_value_type){string_at(decoder, type.field[1]),
                                       string_at(decoder, type.field[2])};
}

static void read_string(struct decoder *decoder, struct reader bytes)
{
    require(decoder, decoder->strings.count || !bytes.size, "the first string is not empty");
    // Strings are C strings from here on.
    size_t size = bytes.size ? strnlen((const char *)bytes.data, bytes.size) : 0;
    vec_push(&decoder->strings,
             profile_add_sized_string(decoder->profile, (const char *)bytes.data, size));
}

static void read_mapping(struct decoder *decoder, struct reader message)
{
    struct numbers in = read_numbers(decoder, message);
    struct profile_mapping mapping = {
        .start = in.field[2],
        .limit = in.field[3],
        .file_offset = in.field[4],
        .filename = string_at(decoder, in.field[5]),
        .build_id = string_at(decoder, in.field[6]),
        .has_functions = in.field[7],
        .has_filenames = in.field[8],
        .has_line_numbers = in.field[9],
        .has_inline_frames = in.field[10],
    };
    add_id(decoder, &decoder->mappings, in.field[1],
           profile_add_mapping(decoder->profile, mapping));
}

// Some runtimes write -1 for an unknown line.
static uint32_t line_number(uint64_t value)
{
    return value <= UINT32_MAX ? value : 0;
}

static void read_function(struct decoder *decoder, struct reader message)
{
    struct numbers in = read_numbers(decoder, message);
    struct profile_function function = {
        .name = string_at(decoder, in.field[2]),
        .system_name = string_at(decoder, in.field[3]),
        .filename = string_at(decoder, in.field[4]),
        .start_line = line_number(in.field[5]),
    };
    add_id(decoder, &decoder->functions, in.field[1],
           profile_add_function(decoder->profile, function));
}

static void read_location(struct decoder *decoder, struct reader message)
{
    struct numbers in = {0};
    decoder->lines.count = 0;
    for (struct wire_field field; !decoder->damage && wire_next(&message, &field);) {
        if (field.number == LOCATION_LINE) {
            struct numbers line = read_numbers(decoder, field.bytes);
            uint32_t function = find_id(&decoder->functions, line.field[1]);
            require(decoder, function, "a line has no function");
            vec_push(&decoder->lines,
                     {function, line_number(line.field[2]), line_number(line.field[3])});
        } else if (field.number <= MAX_FIELD) {
            in.field[field.number] = field.value;
        }
    }
    require_whole(decoder, &message);
    // As in pprof, an unknown mapping counts as none.
    uint32_t mapping = find_id(&decoder->mappings, in.field[2]);
    uint32_t location = profile_add_location(decoder->profile, mapping, in.field[3]);
    profile_set_lines(decoder->profile, location, decoder->lines.items, decoder->lines.count);
    profile_location(decoder->profile, location)->is_folded = in.field[LOCATION_IS_FOLDED];
    add_id(decoder, &decoder->locations, in.field[1], location);
}

static void read_label(struct decoder *decoder, struct reader message)
{
    struct numbers in = read_numbers(decoder, message);
    struct profile_label label = {.key = string_at(decoder, in.field[1]),
                                  .text = string_at(decoder, in.field[2]),
                                  .unit = string_at(decoder, in.field[4])};
    if (!label.text)
        label.number = in.field[3];
    // As in pprof, a label without a value is no label.
    if (label.text || label.number || label.unit)
        vec_push(&decoder->labels, label);
}

static void read_sample(struct decoder *decoder, struct reader message)
{
    struct profile *profile = decoder->profile;
    decoder->stack.count = decoder->values.count = decoder->labels.count = 0;
    for (struct wire_field field; !decoder->damage && wire_next(&message, &field);) {
        while (field.number == SAMPLE_LOCATIONS && reader_left(&field.bytes) && !decoder->damage) {
            uint32_t location = find_id(&decoder->locations, wire_varint(&field.bytes));
            require(decoder, location, "a sample has an unknown location");
            vec_push(&decoder->stack, location);
        }
        while (field.number == SAMPLE_VALUES && reader_left(&field.bytes) &&
               decoder->values.count <= profile->sample_types.count)
            vec_push(&decoder->values, wire_varint(&field.bytes));
        if (field.number == SAMPLE_LABEL)
            read_label(decoder, field.bytes);
        require_whole(decoder, &field.bytes);
    }
    require_whole(decoder, &message);
    require(decoder, decoder->values.count && decoder->values.count == profile->sample_types.count,
            "a sample does not have one value for each sample type");
    if (decoder->damage)
        return;
    struct profile_sample sample = {
        profile_add_stack(profile, decoder->stack.items, decoder->stack.count),
        profile_add_label_set(profile, decoder->labels.items, decoder->labels.count),
    };
    size_t index = profile_add_sample(profile, sample, decoder->values.items);
    if (decoder->moments.size) {
        vec_push(&decoder->samples, index);
        decoder->check = pprof_moments_check(decoder->check, message.data, message.size);
    }
}

static void read_field(struct decoder *decoder, struct wire_field field)
{
    struct profile *profile = decoder->profile;
    switch (field.number) {
    case SAMPLE_TYPE:
        vec_push(&profile->sample_types, read_value_type(decoder, field.bytes));
        break;
    case SAMPLE:
        read_sample(decoder, field.bytes);
        break;
    case MAPPING:
        read_mapping(decoder, field.bytes);
        break;
    case LOCATION:
        read_location(decoder, field.bytes);
        break;
    case FUNCTION:
        read_function(decoder, field.bytes);
        break;
    case STRING_TABLE:
        read_string(decoder, field.bytes);
        break;
    case DROP_FRAMES:
        profile->drop_frames = string_at(decoder, field.value);
        break;
    case KEEP_FRAMES:
        profile->keep_frames = string_at(decoder, field.value);
        break;
    case TIME_NANOS:
        require(decoder, !profile->time_nanos, "it is several profiles joined together");
        profile->time_nanos = field.value;
        break;
    case DURATION_NANOS:
        profile->duration_nanos = field.value;
        break;
    case PERIOD_TYPE:
        profile->period_type = read_value_type(decoder, field.bytes);
        break;
    case PERIOD:
        profile->period = field.value;
        break;
    case COMMENT:
        while (reader_left(&field.bytes) && !decoder->damage)
            add_comment(decoder, string_at(decoder, wire_varint(&field.bytes)));
        break;
    case DEFAULT_SAMPLE_TYPE:
        profile->default_sample_type = string_at(decoder, field.value);
        break;
    case DOC_URL:
        profile->doc_url = string_at(decoder, field.value);
        break;
    default:
        break;
    }
}

static void read_all(struct decoder *decoder, enum profile_field number)
{
    struct reader part = decoder->whole;
    part.position = decoder->extents[number].start;
    part.size = decoder->extents[number].end;
    for (struct wire_field field; !decoder->damage && wire_next(&part, &field);) {
        if (field.number == number)
            read_field(decoder, field);
    }
}

static int find_extents(struct decoder *decoder, struct error *error)
{
    struct reader whole = decoder->whole;
    struct wire_field field;
    for (size_t start = 0; wire_next(&whole, &field); start = whole.position) {
        if (field.number == MOMENTS)
            decoder->moments = field.bytes;
        if (field.number >= PROFILE_FIELD_LIMIT)
            continue;
        require(decoder, field.number > STRING_TABLE || field.type == WIRE_BYTES,
                "a field has the wrong type");
        struct extent *extent = &decoder->extents[field.number];
        extent->start = extent->count ? extent->start : start;
        extent->end = whole.position;
        size_t limit = field.number == SAMPLE_TYPE ? PPROF_MAX_SAMPLE_TYPES : PPROF_MAX_ENTRIES;
        if (++extent->count > limit)
            return error_set(error, EFBIG, "a table has more than %zu entries", limit);
    }
    require(decoder, whole.size, "it is empty");
    require_whole(decoder, &whole);
    require(decoder, decoder->extents[STRING_TABLE].count, "it has no string table");
    return 0;
}

static void id_table_free(struct id_table *table)
{
    vec_free(&table->dense);
    u64map_free(&table->sparse);
}

static void decoder_free(struct decoder *decoder)
{
    if (decoder->profile)
        profile_free(decoder->profile);
    vec_free(&decoder->strings);
    id_table_free(&decoder->mappings);
    id_table_free(&decoder->functions);
    id_table_free(&decoder->locations);
    vec_free(&decoder->samples);
    vec_free(&decoder->lines);
    vec_free(&decoder->stack);
    vec_free(&decoder->values);
    vec_free(&decoder->labels);
}

static struct profile *decode_plain(struct reader whole, struct error *error)
{
    // Each refers only to those before it.
    static const enum profile_field order[] = {
        STRING_TABLE, SAMPLE_TYPE,         MAPPING,    FUNCTION,       LOCATION,    SAMPLE,
        DROP_FRAMES,  KEEP_FRAMES,         TIME_NANOS, DURATION_NANOS, PERIOD_TYPE, PERIOD,
        COMMENT,      DEFAULT_SAMPLE_TYPE, DOC_URL};
    CLEANUP(decoder_free) struct decoder decoder = {.whole = whole, .profile = profile_new()};
    if (find_extents(&decoder, error) < 0)
        return NULL;
    intern_reserve(&decoder.profile->strings, decoder.extents[STRING_TABLE].count);
    intern_reserve(&decoder.profile->functions, decoder.extents[FUNCTION].count);
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        read_all(&decoder, order[i]);
    if (decoder.damage) {
        error_set(error, EINVAL, "not a valid pprof profile: %s", decoder.damage);
        return NULL;
    }
    if (decoder.moments.size)
        pprof_moments_decode(decoder.profile, decoder.moments, decoder.samples.items,
                             decoder.samples.count, decoder.check);
    return TAKE_PTR(decoder.profile);
}

static struct profile *decode(const void *bytes, size_t size, size_t limit, struct error *error)
{
    if (size > limit) {
        error_set(error, EFBIG, "larger than %s", format_size(limit).text);
        return NULL;
    }
    if (!gzip_has_magic(bytes, size))
        return decode_plain(reader_of(bytes, size), error);
    AUTO_BUFFER plain = {0};
    if (gzip_decompress(bytes, size, limit, &plain, error) < 0)
        return NULL;
    return decode_plain(reader_of(plain.data, plain.size), error);
}

struct profile *pprof_decode(const void *bytes, size_t size, struct error *error)
{
    return decode(bytes, size, PPROF_MAX_SIZE, error);
}

static int read_bytes(const char *path, size_t limit, struct buffer *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return (size_t)status.st_size > limit ? -EFBIG : fd_read_all(fd, limit, out);
}

struct profile *pprof_read_small_file(const char *path, size_t limit, struct error *error)
{
    AUTO_BUFFER bytes = {0};
    struct profile *profile = NULL;
    int result = read_bytes(path, limit, &bytes);
    if (result == -EFBIG)
        error_set(error, EFBIG, "larger than %s", format_size(limit).text);
    else if (result < 0)
        error_set(error, -result, "%s", strerror(-result));
    else
        profile = decode(bytes.data, bytes.size, limit, error);
    if (!profile)
        error_wrap(error, "cannot read %s", path);
    return profile;
}

struct profile *pprof_read_file(const char *path, struct error *error)
{
    return pprof_read_small_file(path, PPROF_MAX_SIZE, error);
}
