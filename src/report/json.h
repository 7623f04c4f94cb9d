// JSON is written as a stream, since a graph as a tree of objects would take many times its size.
#pragma once

#include <stdio.h>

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
