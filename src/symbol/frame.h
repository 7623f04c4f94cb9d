// What the sources of names have in common.
#pragma once

#include "base/vec.h"

// Real chains of inlined calls stay below 100, even in Rust.
#define MAX_INLINE_DEPTH 256

struct symbol_frame {
    const char *name;        // for people: demangled, without parameters
    const char *system_name; // as the file spells it
    const char *file;        // "" if unknown
    uint32_t line, column, start_line;
};

typedef VEC(struct symbol_frame) frame_list;

// The addresses from `start` up to, but without, `end`.
struct span {
    uint64_t start, end;
};

#define SPAN_ALL ((struct span){0, UINT64_MAX})

// Shrinks a span around `address` so that it does not cross `boundary`.
static inline void span_cut(struct span *span, uint64_t address, uint64_t boundary)
{
    if (boundary <= address)
        span->start = MAX(span->start, boundary);
    else
        span->end = MIN(span->end, boundary);
}

static inline void span_narrow(struct span *span, uint64_t address, uint64_t start, uint64_t size)
{
    span_cut(span, address, start);
    span_cut(span, address, start + size);
}
