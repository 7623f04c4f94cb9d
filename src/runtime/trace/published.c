#include "runtime/trace/published.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "base/wire.h"
#include "process/maps.h"
#include "runtime/own_labels.h"

#define SIGNATURE "OTEL_CTX"
#define VERSION 2
// A writer takes microseconds over a change.
#define READING_TRIES 3
// Twice the kernel's default limit.
#define MAX_SEARCHED_MAPPINGS 131072
// There is to be one. Each costs a read.
#define MAX_NAMED_MAPPINGS 4
// An index is one byte.
#define MAX_KEYS 256

// The numbers of fields, in the messages that the names begin with.
enum {
    CONTEXT_RESOURCE = 1,
    CONTEXT_ATTRIBUTES = 2,
    RESOURCE_ATTRIBUTES = 1,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_TEXT = 1,
    VALUE_ARRAY = 5,
    ARRAY_VALUES = 1,
};

struct header {
    char signature[sizeof(SIGNATURE) - 1];
    uint32_t version, size;
    uint64_t published_at; // 0 while it changes
    uint64_t message;
};

static void free_keys(string_list *keys)
{
    VEC_FOREACH (key, keys)
        free(*key);
    vec_free(keys);
}

void published_free(struct published *published)
{
    free(published->service_name);
    free(published->service_version);
    free_keys(&published->keys);
    *published = (struct published){0};
}

static bool next_field(struct reader *message, unsigned number, struct reader *bytes)
{
    for (struct wire_field field; wire_next(message, &field);) {
        *bytes = field.bytes;
        if (field.number == number && field.type == WIRE_BYTES)
            return true;
    }
    return false;
}

// Empty if there is none.
static struct reader field_of(struct reader message, unsigned number)
{
    struct reader bytes;
    return next_field(&message, number, &bytes) ? bytes : reader_of("", 0);
}

// A string to free. NULL unless the value is printable text, of 1 to `limit` bytes.
static char *text_of(struct reader value, size_t limit)
{
    struct reader bytes = field_of(value, VALUE_TEXT);
    if (!bytes.size || bytes.size > limit)
        return NULL;
    AUTO_FREE char *text = xstrndup((const char *)bytes.data, bytes.size);
    AUTO_FREE char *printable = text_printable(text);
    return strlen(text) == bytes.size && text_equal(text, printable) ? TAKE_PTR(text) : NULL;
}

static void take_keys(string_list *keys, struct reader array)
{
    free_keys(keys);
    for (struct reader value; keys->count < MAX_KEYS && next_field(&array, ARRAY_VALUES, &value);)
        vec_push(keys, text_of(value, MAX_LABEL_KEY) ?: xstrdup(""));
}

static void take_attribute(struct published *published, struct reader attribute)
{
    struct reader key = field_of(attribute, ATTRIBUTE_KEY);
    struct reader value = field_of(attribute, ATTRIBUTE_VALUE);
    if (reader_equals(key, "service.name") && !published->service_name) {
        published->service_name = text_of(value, MAX_LABEL_VALUE);
    } else if (reader_equals(key, "service.version") && !published->service_version) {
        published->service_version = text_of(value, MAX_LABEL_VALUE);
    } else if (reader_equals(key, "threadlocal.schema_version")) {
        struct reader schema = field_of(value, VALUE_TEXT);
        published->has_thread_context =
            reader_equals(schema, "tls_v1") || reader_equals(schema, "tlsdesc_v1_dev");
    } else if (reader_equals(key, "threadlocal.attribute_key_map")) {
        take_keys(&published->keys, field_of(value, VALUE_ARRAY));
    }
}

static void take_attributes(struct published *published, struct reader message, unsigned number)
{
    for (struct reader attribute; next_field(&message, number, &attribute);)
        take_attribute(published, attribute);
}

void published_parse(struct published *published, struct reader message)
{
    published_free(published);
    take_attributes(published, field_of(message, CONTEXT_RESOURCE), RESOURCE_ATTRIBUTES);
    take_attributes(published, message, CONTEXT_ATTRIBUTES);
}

static bool read_header(struct remote *remote, uint64_t address, struct header *header)
{
    return !remote_read(remote, address, header, sizeof(*header)).failed &&
           !memcmp(header->signature, SIGNATURE, sizeof(header->signature)) &&
           header->version == VERSION;
}

// Returns whether there is a header.
static bool read_at(struct published_search *search, uint64_t address)
{
    struct header header, after;
    for (int tries = 0; tries < READING_TRIES; tries++) {
        if (!read_header(&search->remote, address, &header))
            return false;
        search->address = address;
        if (!header.published_at || header.published_at == search->published_at ||
            header.size > MAX_PUBLISHED_SIZE)
            break;
        AUTO_FREE void *bytes = xcalloc(header.size + 1, 1);
        struct reader message = remote_read(&search->remote, header.message, bytes, header.size);
        if (!message.failed && read_header(&search->remote, address, &after) &&
            after.published_at == header.published_at) {
            published_parse(&search->found, message);
            search->published_at = header.published_at;
            search->is_new = true;
            break;
        }
    }
    return true;
}

struct candidates {
    uint64_t addresses[MAX_NAMED_MAPPINGS];
    size_t count, visited;
};

static bool note_mapping(void *context, const struct maps_entry *entry)
{
    struct candidates *candidates = context;
    if (text_after(entry->path, "/memfd:" SIGNATURE) ||
        text_after(entry->path, "[anon:" SIGNATURE "]") ||
        text_after(entry->path, "[anon_shmem:" SIGNATURE "]"))
        candidates->addresses[candidates->count++] = entry->start;
    return candidates->count < MAX_NAMED_MAPPINGS && ++candidates->visited < MAX_SEARCHED_MAPPINGS;
}

void published_seek(struct published_search *search)
{
    if (search->address && read_at(search, search->address))
        return;
    search->address = 0;
    AUTO_CLOSE int maps = maps_open(search->remote.thread);
    if (maps < 0)
        maps = maps_open(search->remote.pid);
    struct candidates candidates = {0};
    // For all mappings, the text takes fewer calls than the queries do.
    if (maps >= 0)
        maps_read(maps, MAPS_TEXT, false, note_mapping, &candidates);
    search->mappings = candidates.visited;
    for (size_t i = 0; i < candidates.count && !search->address; i++)
        read_at(search, candidates.addresses[i]);
}
