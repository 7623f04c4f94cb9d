// JSON is written as a stream, since a graph as a tree of objects would take many times its size.
#pragma once

#include <stdio.h>

#include "base/intern.h"

// Takes valid UTF-8, or NULL for "". The result is safe inside an HTML script element too.
static inline void json_put_string(const char *text, FILE *out)
{
    fputc('"', out);
    for (const char *at = text; at && *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '"' || *at == '\\' || *at == '<' || *at == 0x7f)
            fprintf(out, "\\u%04x", *at);
        else
            fputc_unlocked(*at, out);
    }
    fputc('"', out);
}

static inline void json_put_strings(const struct intern *strings, FILE *out)
{
    for (size_t id = 0; id < intern_count(strings); id++) {
        fputs(id ? "," : "", out);
        json_put_string(intern_bytes(strings, id), out);
    }
}

// Several times as fast as fprintf(), for lists of millions.
static inline void json_put_number(int64_t number, FILE *out)
{
    char digits[sizeof("-9223372036854775808")], *end = digits + sizeof(digits), *first = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (number < 0)
        *--first = '-';
    fwrite_unlocked(first, 1, end - first, out);
}
