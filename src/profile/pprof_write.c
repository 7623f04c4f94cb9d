// Writes pprof straight to the wire. The fields of each message are numbered from 1, in the order
// in which they are put.
#include "base/file.h"
#include "base/wire.h"
#include "profile/gzip.h"
#include "profile/pprof.h"
#include "profile/pprof_fields.h"
#include "profile/pprof_moments.h"

// Each so many bytes of the encoding become a gzip member, so only that much is in memory at a
// time. gzip and Go read on into the next member but a few libraries do not, so a file that is
// written for a user has just one for much longer.
#define MEMBER_SIZE (4 * MIB)
#define FILE_MEMBER_SIZE (64 * MIB)
#define CHUNK_SIZE (32 * KIB)
// Of a tag and a varint, which is also the most that goes before a message.
#define MAX_FIELD_SIZE 11
#define MAX_FIELDS_SIZE (16 * MAX_FIELD_SIZE)

struct writer {
    const struct profile *profile;
    struct buffer chunk; // only `used` bytes of it are written
    size_t used, flush_size;
    bool compresses;
    enum gzip_effort effort;
    struct buffer *out;
    int fd; // if not negative, `out` is drained into it
    int result;
    uint32_t check; // of the samples, for the moments
};

static void flush(struct writer *writer)
{
    if (writer->compresses)
        gzip_compress(writer->chunk.data, writer->used, writer->effort, writer->out);
    else
        buffer_append(writer->out, writer->chunk.data, writer->used);
    writer->used = 0;
    if (writer->fd < 0)
        return;
    if (writer->result == 0)
        writer->result = fd_write_all(writer->fd, writer->out->data, writer->out->size);
    buffer_truncate(writer->out, 0);
}

// Returns room for an entry of a few plain fields and `extra` bytes.
static uint8_t *begin_entry(struct writer *writer, size_t extra)
{
    size_t needed = writer->used + MAX_FIELDS_SIZE + extra;
    if (needed > writer->chunk.size)
        buffer_extend(&writer->chunk, needed - writer->chunk.size + CHUNK_SIZE);
    return (uint8_t *)writer->chunk.data + writer->used;
}

static void end_entry(struct writer *writer, const uint8_t *end)
{
    writer->used = end - (uint8_t *)writer->chunk.data;
    if (writer->used >= writer->flush_size)
        flush(writer);
}

// Puts the fields from 1 up, all of them numbers.
#define PUT_NUMBERS(at, ...)                                                                       \
    put_numbers(at, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

WIRE_INLINE uint8_t *put_numbers(uint8_t *at, const uint64_t *values, size_t count)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        at = wire_put_number(at, i + 1, values[i]);
    return at;
}

static void put_value_type(struct writer *writer, enum profile_field field,
                           struct profile_value_type type)
{
    uint8_t *start = wire_begin(begin_entry(writer, 0), field);
    end_entry(writer, wire_end(start, PUT_NUMBERS(start, type.type, type.unit)));
}

static void put_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    VEC_FOREACH (type, &profile->sample_types)
        put_value_type(writer, SAMPLE_TYPE, *type);
    if (profile->period_type.type || profile->period_type.unit)
        put_value_type(writer, PERIOD_TYPE, profile->period_type);
    uint8_t *at = begin_entry(writer, profile->comments.count * MAX_FIELD_SIZE);
    at = wire_put_number(at, DROP_FRAMES, profile->drop_frames);
    at = wire_put_number(at, KEEP_FRAMES, profile->keep_frames);
    at = wire_put_number(at, TIME_NANOS, profile->time_nanos);
    at = wire_put_number(at, DURATION_NANOS, profile->duration_nanos);
    at = wire_put_number(at, PERIOD, profile->period);
    if (profile->comments.count) {
        uint8_t *start = at = wire_begin(at, COMMENT);
        VEC_FOREACH (comment, &profile->comments)
            at = wire_put_varint(at, *comment);
        at = wire_end(start, at);
    }
    at = wire_put_number(at, DEFAULT_SAMPLE_TYPE, profile->default_sample_type);
    end_entry(writer, wire_put_number(at, DOC_URL, profile->doc_url));
}

static void put_sample(struct writer *writer, size_t index)
{
    const struct profile *profile = writer->profile;
    const struct profile_sample *sample = profile_sample(profile, index);
    size_t depth, label_count, value_count = profile->sample_types.count;
    const uint32_t *stack = profile_stack(profile, sample->stack, &depth);
    const struct profile_label *labels = profile_labels(profile, sample->labels, &label_count);
    const int64_t *values = profile_values(profile, index);

    size_t extra = (depth + value_count + 5 * label_count) * MAX_FIELD_SIZE;
    uint8_t *start = wire_begin(begin_entry(writer, extra), SAMPLE), *at = start;
    if (depth) {
        uint8_t *list = at = wire_begin(at, SAMPLE_LOCATIONS);
        for (size_t i = 0; i < depth; i++)
            at = wire_put_varint(at, stack[i]);
        at = wire_end(list, at);
    }
    if (value_count) {
        uint8_t *list = at = wire_begin(at, SAMPLE_VALUES);
        for (size_t i = 0; i < value_count; i++)
            at = wire_put_varint(at, values[i]);
        at = wire_end(list, at);
    }
    for (const struct profile_label *label = labels; label < labels + label_count; label++) {
        at = wire_begin(at, SAMPLE_LABEL);
        at = wire_end(at, PUT_NUMBERS(at, label->key, label->text, label->number, label->unit));
    }
    if (profile->has_moments)
        writer->check = pprof_moments_check(writer->check, start, at - start);
    end_entry(writer, wire_end(start, at));
}

// Those of one label set go together. They have labels and callers in common, and gzip finds only
// what is near. Returns each sample's position, to free.
static uint32_t *put_samples(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    size_t count = profile_sample_count(profile), sets = intern_count(&profile->label_sets);
    AUTO_FREE uint32_t *places = xcalloc(sets + 1, sizeof(*places));
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof(*order));
    for (size_t i = 0; i < count; i++)
        places[profile_sample(profile, i)->labels + 1]++;
    for (size_t set = 1; set < sets; set++)
        places[set] += places[set - 1];
    for (size_t i = 0; i < count; i++)
        order[places[profile_sample(profile, i)->labels]++] = i;
    uint32_t *positions = xcalloc(count, sizeof(*positions));
    for (size_t i = 0; i < count; i++) {
        put_sample(writer, order[i]);
        positions[order[i]] = i;
    }
    return positions;
}

static void put_moments(struct writer *writer, const uint32_t *positions)
{
    AUTO_BUFFER contents = {0};
    pprof_moments_encode(writer->profile, positions, writer->check, &contents);
    uint8_t *at = wire_put_varint(begin_entry(writer, contents.size), MOMENTS << 3 | WIRE_BYTES);
    end_entry(writer, mempcpy(wire_put_varint(at, contents.size), contents.data, contents.size));
}

static void put_mapping(struct writer *writer, uint32_t id)
{
    const struct profile_mapping *mapping = profile_mapping(writer->profile, id);
    uint8_t *start = wire_begin(begin_entry(writer, 0), MAPPING);
    uint8_t *end =
        PUT_NUMBERS(start, id, mapping->start, mapping->limit, mapping->file_offset,
                    mapping->filename, mapping->build_id, mapping->has_functions,
                    mapping->has_filenames, mapping->has_line_numbers, mapping->has_inline_frames);
    end_entry(writer, wire_end(start, end));
}

static void put_location(struct writer *writer, uint32_t id)
{
    const struct profile_location *location = profile_location(writer->profile, id);
    size_t extra = (size_t)location->line_count * 4 * MAX_FIELD_SIZE;
    uint8_t *start = wire_begin(begin_entry(writer, extra), LOCATION);
    uint8_t *at = PUT_NUMBERS(start, id, location->mapping, location->address);
    for (size_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &writer->profile->lines.items[location->first_line + i];
        at = wire_begin(at, LOCATION_LINE);
        at = wire_end(at, PUT_NUMBERS(at, line->function, line->line, line->column));
    }
    at = wire_put_number(at, LOCATION_IS_FOLDED, location->is_folded);
    end_entry(writer, wire_end(start, at));
}

static void put_function(struct writer *writer, uint32_t id)
{
    const struct profile_function *function = profile_function(writer->profile, id);
    uint8_t *start = wire_begin(begin_entry(writer, 0), FUNCTION);
    uint8_t *end = PUT_NUMBERS(start, id, function->name, function->system_name, function->filename,
                               function->start_line);
    end_entry(writer, wire_end(start, end));
}

static void put_string(struct writer *writer, string_id id)
{
    const char *text = profile_string(writer->profile, id);
    size_t size = strlen(text);
    end_entry(writer, wire_put_bytes(begin_entry(writer, size), STRING_TABLE, text, size));
}

static int encode(struct writer writer)
{
    const struct profile *profile = writer.profile;
    writer.flush_size = !writer.compresses ? CHUNK_SIZE
                        : writer.fd < 0    ? MEMBER_SIZE
                                           : FILE_MEMBER_SIZE;
    put_header(&writer);
    AUTO_FREE uint32_t *positions = put_samples(&writer);
    for (uint32_t id = 1; id <= profile->mappings.count; id++)
        put_mapping(&writer, id);
    for (uint32_t id = 1; id <= profile->locations.count; id++)
        put_location(&writer, id);
    for (uint32_t id = 1; id <= intern_count(&profile->functions); id++)
        put_function(&writer, id);
    for (string_id id = 0; id < intern_count(&profile->strings); id++)
        put_string(&writer, id);
    if (profile->has_moments)
        put_moments(&writer, positions);
    if (writer.used)
        flush(&writer);
    buffer_free(&writer.chunk);
    return writer.result;
}

int pprof_write(const struct profile *profile, int fd, struct error *error)
{
    AUTO_BUFFER pending = {0};
    int result = encode((struct writer){
        .profile = profile, .compresses = true, .effort = GZIP_COMPACT, .out = &pending, .fd = fd});
    return result < 0 ? error_sys(error, -result, "cannot write the profile") : 0;
}

void pprof_encode(const struct profile *profile, bool gzip, struct buffer *out)
{
    encode((struct writer){
        .profile = profile, .compresses = gzip, .effort = GZIP_QUICK, .out = out, .fd = -1});
}

void pprof_encode_compact(const struct profile *profile, struct buffer *out)
{
    encode((struct writer){
        .profile = profile, .compresses = true, .effort = GZIP_COMPACT, .out = out, .fd = -1});
}
