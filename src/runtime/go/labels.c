#include "runtime/go/labels.h"

#include "runtime/trace/ids.h"

#define FIRST_MINOR 17
#define FIRST_WITH_SLICE 24
#define FIRST_WITH_SHORTER_THREAD 25

// From FIRST_MINOR on.
static const uint16_t offsets[] = {360, 360, 360, 360, 344, 344, 352, 352, 344, 352, 352};

struct go_label_layout go_label_layout_of(unsigned minor)
{
    if (minor - FIRST_MINOR >= ARRAY_SIZE(offsets))
        return (struct go_label_layout){0};
    return (struct go_label_layout){.in_goroutine = offsets[minor - FIRST_MINOR],
                                    .current_in_thread =
                                        minor < FIRST_WITH_SHORTER_THREAD ? 192 : 184,
                                    .is_map = minor < FIRST_WITH_SLICE};
}

void go_label_decode(struct go_label_decoder *decoder, struct reader key, struct reader value)
{
    struct own_labels *out = decoder->out;
    // Pyroscope's bridge once called the span's id so.
    bool is_span = reader_equals(key, SPAN_ID_LABEL) || reader_equals(key, "profile_id");
    if (!decoder->has_trace && reader_equals(key, TRACE_ID_LABEL) &&
        trace_id_add_text(out, TRACE_ID_LABEL, TRACE_ID_SIZE, value))
        decoder->has_trace = true;
    else if (!decoder->has_span && is_span &&
             trace_id_add_text(out, SPAN_ID_LABEL, SPAN_ID_SIZE, value))
        decoder->has_span = true;
    else
        own_labels_add_programs(out, key, value);
}

struct reading {
    struct go_label_decoder decoder;
    struct remote *remote;
    uint64_t labels, buckets; // so far
};

// One byte more than a label may have, so that a longer one is seen to be.
static struct reader read_string(struct remote *remote, struct reader *header, char *out,
                                 size_t size)
{
    uint64_t address = reader_u64(header), length = reader_u64(header);
    return length ? remote_read(remote, address, out, MIN(length, size)) : reader_of(out, 0);
}

static void read_pair(struct reading *reading, struct reader *keys, struct reader *values)
{
    char key[MAX_LABEL_KEY + 1], value[MAX_LABEL_VALUE + 1];
    struct reader key_text = read_string(reading->remote, keys, key, sizeof(key));
    go_label_decode(&reading->decoder, key_text,
                    read_string(reading->remote, values, value, sizeof(value)));
    reading->labels++;
}

static void read_slice(struct reading *reading, uint64_t address, uint64_t count)
{
    char bytes[MAX_GO_LABELS * 2 * GO_STRING_SIZE];
    struct reader pairs = remote_read(reading->remote, address, bytes,
                                      MIN(count, MAX_GO_LABELS) * 2 * GO_STRING_SIZE);
    while (reader_left(&pairs))
        read_pair(reading, &pairs, &pairs);
}

static void read_buckets(struct reading *reading, uint64_t first, uint64_t count)
{
    for (uint64_t i = 0; first && i < MIN(count, MAX_GO_BUCKETS); i++) {
        uint64_t address = first + i * GO_BUCKET_SIZE;
        while (address && reading->buckets++ < MAX_GO_BUCKETS) {
            uint8_t bytes[GO_BUCKET_SIZE];
            struct reader bucket = remote_read(reading->remote, address, bytes, sizeof(bytes));
            for (size_t slot = 0; slot < GO_BUCKET_SLOTS; slot++) {
                struct reader key = reader_at(&bucket, GO_BUCKET_KEYS + slot * GO_STRING_SIZE);
                struct reader value = reader_at(&bucket, GO_BUCKET_VALUES + slot * GO_STRING_SIZE);
                if (reader_u8(&bucket) >= GO_SLOT_IN_USE && reading->labels < MAX_GO_LABELS)
                    read_pair(reading, &key, &value);
            }
            reader_seek(&bucket, GO_BUCKET_OVERFLOW);
            address = reader_u64(&bucket);
        }
    }
}

// Returns how many labels the map says that it has.
static uint64_t read_map(struct reading *reading, uint64_t address)
{
    uint8_t bytes[GO_MAP_OLD_BUCKETS + sizeof(uint64_t)];
    struct reader map = remote_read(reading->remote, address, bytes, sizeof(bytes));
    uint64_t count = reader_u64(&map);
    reader_seek(&map, GO_MAP_LOG_BUCKETS);
    uint64_t buckets = 1ULL << reader_u8(&map) % 64;
    reader_seek(&map, GO_MAP_BUCKETS);
    read_buckets(reading, reader_u64(&map), buckets);
    read_buckets(reading, reader_u64(&map), buckets / 2);
    return count;
}

void go_labels_read(struct go_label_layout layout, struct remote *remote, uint64_t address,
                    struct own_labels *out)
{
    if (!address || !layout.in_goroutine)
        return;
    struct reading reading = {.decoder.out = out, .remote = remote};
    uint64_t content = remote_pointer(remote, address), count;
    if (layout.is_map) {
        count = read_map(&reading, content);
    } else {
        count = remote_pointer(remote, address + sizeof(uint64_t));
        read_slice(&reading, content, count);
    }
    out->dropped += count > reading.labels ? MIN(count - reading.labels, UINT8_MAX) : 0;
}
