// Allocation that aborts when memory runs out. Cap every size that comes from input first.
#pragma once

#include <stdlib.h>

#include "base/macros.h"

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *bytes, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}
#define AUTO_FREE CLEANUP(freep)
