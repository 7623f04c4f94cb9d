#include "runtime/own_labels.h"

#include <assert.h>

#include "base/text.h"

static void append_text(struct own_labels *labels, struct reader text)
{
    size_t size = reader_left(&text);
    reader_copy(&text, labels->bytes + labels->size, size);
    labels->size += size;
    labels->bytes[labels->size++] = '\0';
}

static void append(struct own_labels *labels, bool is_programs, struct reader key,
                   struct reader value)
{
    assert(labels->count < MAX_OWN_LABELS);
    labels->count++;
    labels->program_count += is_programs;
    labels->bytes[labels->size++] = (char)is_programs;
    append_text(labels, key);
    append_text(labels, value);
}

void own_labels_add(struct own_labels *labels, const char *key, const char *value)
{
    append(labels, false, reader_of(key, strnlen(key, MAX_LABEL_KEY)),
           reader_of(value, strnlen(value, MAX_LABEL_VALUE)));
}

static bool is_text(struct reader text, size_t limit)
{
    size_t size = reader_left(&text);
    const char *bytes = reader_bytes(&text, size);
    return size && size <= limit && !memchr(bytes, '\0', size) && utf8_is_valid(bytes, size);
}

void own_labels_add_programs(struct own_labels *labels, struct reader key, struct reader value)
{
    if (!value.failed && !reader_left(&value))
        return;
    if (labels->program_count < MAX_PROGRAM_LABELS && is_text(key, MAX_LABEL_KEY) &&
        is_text(value, MAX_LABEL_VALUE))
        append(labels, true, key, value);
    else
        labels->dropped++;
}

bool own_labels_next(struct reader *bytes, struct own_label *label)
{
    if (!reader_left(bytes))
        return false;
    label->is_programs = reader_u8(bytes);
    label->key = reader_string(bytes);
    label->value = reader_string(bytes);
    return true;
}
