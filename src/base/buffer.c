#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/vec.h"

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!buffer->data || buffer->size + size >= buffer->capacity)
        buffer->data = vec_grow(buffer->data, &buffer->capacity, buffer->size + size + 1, 1);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    void *space = buffer_extend(buffer, size);
    if (size)
        memcpy(space, bytes, size);
}

void buffer_puts(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    va_start(arguments, format);
    vsnprintf(buffer_extend(buffer, length), (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

char *buffer_take(struct buffer *buffer)
{
    buffer_extend(buffer, 0);
    char *text = buffer->data;
    *buffer = (struct buffer){0};
    return text;
}
