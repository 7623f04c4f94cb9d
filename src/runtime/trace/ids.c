#include "runtime/trace/ids.h"

#include "base/text.h"

bool trace_id_add(struct own_labels *labels, const char *key, size_t size, const uint8_t *id)
{
    if (!memcmp(id, (uint8_t[TRACE_ID_SIZE]){0}, size))
        return false;
    char text[2 * TRACE_ID_SIZE + 1];
    text_hex(text, id, size);
    own_labels_add(labels, key, text);
    return true;
}

bool trace_id_add_text(struct own_labels *labels, const char *key, size_t size, struct reader text)
{
    uint8_t id[TRACE_ID_SIZE];
    size_t length = reader_left(&text);
    if (!trace_id_parse(reader_bytes(&text, length), length, id, size))
        return false;
    trace_id_add(labels, key, size, id);
    return true;
}
