// Text that users control, made safe to store and to show.
#pragma once

#include <string.h>

#include "base/reader.h"

// Both accept NULL, which equals only NULL.
static inline bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool text_is_empty(const char *text)
{
    return !text || !*text;
}

// What follows the prefix, or NULL if the text does not start with it.
const char *text_after(const char *text, const char *prefix);
bool text_is_among(const char *text, const char *const *texts, size_t count);
bool text_ends_with(const char *text, const char *suffix);
const char *text_basename(const char *path);
// Copies as much as fits, always with a NUL.
void text_copy(char *out, size_t out_size, const char *text);
// `out` takes 2 * size + 1 characters.
void text_hex(char *out, const void *bytes, size_t size);

// The length of the UTF-8 character at `bytes`, or 0 if there is no valid one.
size_t utf8_length(const char *bytes, size_t size);
bool utf8_is_valid(const char *bytes, size_t size);
// A string to free, with U+FFFD for each byte that is not valid UTF-8.
char *utf8_repair(const char *bytes, size_t size);
// Writes up to 4 bytes, or '?' for what is no character, and returns their end.
char *utf8_put_character(char *out, uint32_t character);
// A string's characters of 1, 2 or 4 bytes as UTF-8. `out` takes 2 * text.size + 1 bytes.
void utf8_from_characters(struct reader text, unsigned width, char *out);
// A string to free that cannot steer a terminal: control and invalid bytes read as \xNN.
char *text_printable(const char *text);
