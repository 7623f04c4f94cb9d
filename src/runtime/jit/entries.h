// Parses the two kinds of file in which a JIT lists its code for profilers.
#pragma once

#include "base/reader.h"

// Longer names are cut.
#define MAX_JIT_NAME 1024

// Where a jitdump has a function's unwind data. Its pointers are as if it followed the code, at the
// next multiple of 8.
struct dumped_eh_frame {
    uint64_t offset;
    uint32_t size; // 0 if there is none
};

struct jit_entry {
    uint64_t start, size;
    uint64_t time;       // by the writer's clock; 0 if it is not known
    uint64_t moved_from; // if not 0, the name is that of the code there
    const char *name;    // without a NUL
    size_t name_size;
    struct dumped_eh_frame eh_frame;
};

// Where a reader of a file stands. A zeroed one is at the start.
struct jit_cursor {
    uint64_t offset; // may be past the end, while a long record is being written
    struct dumped_eh_frame next_eh_frame; // it comes before its function
    bool is_in_long_line, has_times, is_broken;
};

// Each parses `bytes`, which begin at the cursor, and moves the cursor past what is complete. It
// stops before an entry that `visit` refuses.
typedef bool jit_visitor(void *context, const struct jit_entry *entry);
typedef void jit_parser(struct jit_cursor *cursor, struct reader bytes, jit_visitor *visit,
                        void *context);
jit_parser perf_map_parse, jitdump_parse;
