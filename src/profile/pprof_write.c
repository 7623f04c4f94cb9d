// Protobuf messages that follow one another read as one. So each entry is packed as a Profile of
// its own, and only a chunk of the encoding is in memory at a time.
#include "base/file.h"
#include "profile/gzip.h"
#include "profile/pprof.h"
#include "proto/profile.pb-c.h"

#define CHUNK_SIZE (32 * KIB)

struct writer {
    const struct profile *profile;
    struct buffer chunk;
    struct gzip_writer *gzip; // NULL for plain output
    struct buffer *out;
    int fd; // if not negative, `out` is drained into it
    int result;
};

static void flush(struct writer *writer, bool last)
{
    if (writer->gzip)
        gzip_writer_add(writer->gzip, writer->chunk.data, writer->chunk.size, last, writer->out);
    else
        buffer_append(writer->out, writer->chunk.data, writer->chunk.size);
    buffer_truncate(&writer->chunk, 0);
    if (writer->fd < 0)
        return;
    if (writer->result == 0)
        writer->result = fd_write_all(writer->fd, writer->out->data, writer->out->size);
    buffer_truncate(writer->out, 0);
}

static void put(struct writer *writer, const Pprof__Profile *part)
{
    pprof__profile__pack(part,
                         buffer_extend(&writer->chunk, pprof__profile__get_packed_size(part)));
    if (writer->chunk.size >= CHUNK_SIZE)
        flush(writer, false);
}

#define PUT_ENTRY(writer, field, pointer)                                                          \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __typeof__(*part.field) entry = (pointer);                                                 \
        part.n_##field = 1;                                                                        \
        part.field = &entry;                                                                       \
        put(writer, &part);                                                                        \
    } while (0)

static Pprof__ValueType value_type_message(struct profile_value_type type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
    message.type = type.type;
    message.unit = type.unit;
    return message;
}

static void put_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    VEC_FOREACH (type, &profile->sample_types) {
        Pprof__ValueType message = value_type_message(*type);
        PUT_ENTRY(writer, sample_type, &message);
    }
    AUTO_VEC(int64_t) comments = {0};
    VEC_FOREACH (comment, &profile->comments)
        vec_push(&comments, *comment);
    Pprof__ValueType period_type = value_type_message(profile->period_type);
    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.drop_frames = profile->drop_frames;
    header.keep_frames = profile->keep_frames;
    header.time_nanos = profile->time_nanos;
    header.duration_nanos = profile->duration_nanos;
    header.period_type = period_type.type || period_type.unit ? &period_type : NULL;
    header.period = profile->period;
    header.n_comment = comments.count;
    header.comment = comments.items;
    header.default_sample_type = profile->default_sample_type;
    header.doc_url = profile->doc_url;
    put(writer, &header);
}

static void put_samples(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    AUTO_VEC(uint64_t) ids = {0};
    AUTO_VEC(Pprof__Label) labels = {0};
    AUTO_VEC(Pprof__Label *) pointers = {0};
    for (size_t index = 0; index < profile_sample_count(profile); index++) {
        const struct profile_sample *sample = profile_sample(profile, index);
        Pprof__Sample message = PPROF__SAMPLE__INIT;
        const uint32_t *stack = profile_stack(profile, sample->stack, &message.n_location_id);
        vec_reserve(&ids, message.n_location_id);
        for (size_t i = 0; i < message.n_location_id; i++)
            ids.items[i] = stack[i];

        const struct profile_label *set = profile_labels(profile, sample->labels, &message.n_label);
        vec_reserve(&labels, message.n_label);
        vec_reserve(&pointers, message.n_label);
        for (size_t i = 0; i < message.n_label; i++) {
            Pprof__Label *label = pointers.items[i] = &labels.items[i];
            pprof__label__init(label);
            label->key = set[i].key;
            label->str = set[i].text;
            label->num = set[i].number;
            label->num_unit = set[i].unit;
        }
        message.location_id = ids.items;
        message.label = pointers.items;
        message.n_value = profile->sample_types.count;
        message.value = profile_values(profile, index);
        PUT_ENTRY(writer, sample, &message);
    }
}

static void put_mappings(struct writer *writer)
{
    Pprof__Mapping message = PPROF__MAPPING__INIT;
    VEC_FOREACH (mapping, &writer->profile->mappings) {
        message.id++;
        message.memory_start = mapping->start;
        message.memory_limit = mapping->limit;
        message.file_offset = mapping->file_offset;
        message.filename = mapping->filename;
        message.build_id = mapping->build_id;
        message.has_functions = mapping->has_functions;
        message.has_filenames = mapping->has_filenames;
        message.has_line_numbers = mapping->has_line_numbers;
        message.has_inline_frames = mapping->has_inline_frames;
        PUT_ENTRY(writer, mapping, &message);
    }
}

static void put_locations(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    AUTO_VEC(Pprof__Line) lines = {0};
    AUTO_VEC(Pprof__Line *) pointers = {0};
    Pprof__Location message = PPROF__LOCATION__INIT;
    VEC_FOREACH (location, &profile->locations) {
        vec_reserve(&lines, location->line_count);
        vec_reserve(&pointers, location->line_count);
        for (size_t i = 0; i < location->line_count; i++) {
            const struct profile_line *source = &profile->lines.items[location->first_line + i];
            Pprof__Line *line = pointers.items[i] = &lines.items[i];
            pprof__line__init(line);
            line->function_id = source->function;
            line->line = source->line;
            line->column = source->column;
        }
        message.id++;
        message.mapping_id = location->mapping;
        message.address = location->address;
        message.n_line = location->line_count;
        message.line = pointers.items;
        message.is_folded = location->is_folded;
        PUT_ENTRY(writer, location, &message);
    }
}

static void put_functions(struct writer *writer)
{
    Pprof__Function message = PPROF__FUNCTION__INIT;
    while (message.id++ < intern_count(&writer->profile->functions)) {
        const struct profile_function *function = profile_function(writer->profile, message.id);
        message.name = function->name;
        message.system_name = function->system_name;
        message.filename = function->filename;
        message.start_line = function->start_line;
        PUT_ENTRY(writer, function, &message);
    }
}

static int encode(const struct profile *profile, bool gzip, struct buffer *out, int fd)
{
    CLEANUP(gzip_writer_freep) struct gzip_writer *compressor = gzip ? gzip_writer_new() : NULL;
    struct writer writer = {.profile = profile, .gzip = compressor, .out = out, .fd = fd};
    put_header(&writer);
    put_samples(&writer);
    put_mappings(&writer);
    put_locations(&writer);
    put_functions(&writer);
    for (size_t id = 0; id < intern_count(&profile->strings); id++)
        PUT_ENTRY(&writer, string_table, (char *)profile_string(profile, id));
    flush(&writer, true);
    buffer_free(&writer.chunk);
    return writer.result;
}

int pprof_write(const struct profile *profile, int fd, struct error *error)
{
    AUTO_BUFFER pending = {0};
    int result = encode(profile, true, &pending, fd);
    return result < 0 ? error_sys(error, -result, "cannot write the profile") : 0;
}

void pprof_encode(const struct profile *profile, bool gzip, struct buffer *out)
{
    encode(profile, gzip, out, -1);
}
