// Growable bytes, always followed by a NUL once anything has been added. A zeroed one is empty.
#pragma once

#include "base/macros.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_free) struct buffer

// Adds `size` bytes for the caller to fill.
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_puts(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(struct buffer *buffer, size_t size);
// Hands the contents over as a string to free, and leaves the buffer empty.
char *buffer_take(struct buffer *buffer);
