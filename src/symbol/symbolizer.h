// Names the code of one ELF file. It parses in the calling process, touches no path itself, and
// belongs to one thread at a time.
#pragma once

#include "object/debug_file.h"
#include "symbol/frame.h"
#include "symbol/level.h"

struct symbolizer;

struct symbolizer_options {
    enum symbols_level level; // not SYMBOLS_NONE
    bool keep_mangled;
    bool ignores_code;         // so a symbol without a size names only its first byte
    bool finds_starts;         // of the functions that have no name
    struct debug_source debug; // zeroed, there are no separate debug files
};

struct symbol_answer {
    const struct symbol_frame *frames; // the innermost inlined call first
    size_t count;                      // 0 if the name is not known
    uint64_t start;                    // where the function begins if `count` is 0, or else 0
    struct span offsets;               // all of these have the same answer
    struct span
        analyzed; // code that this lookup had to analyze, so its other answers are cheap now
};

// The file and the debug source's context must outlive the symbolizer, which reads on demand. A
// file serves only one symbolizer at SYMBOLS_FULL, which changes its section headers.
struct symbolizer *symbolizer_open(struct elf_file *file, const struct symbolizer_options *options);
void symbolizer_free(struct symbolizer *symbolizer);
DEFINE_CLEANUP(struct symbolizer *, symbolizer_free)

// The answer for a file offset. It and its strings last until the next lookup.
struct symbol_answer symbolizer_lookup(struct symbolizer *symbolizer, uint64_t offset);
// The same for a virtual address of the file; the answer then holds addresses.
struct symbol_answer symbolizer_lookup_address(struct symbolizer *symbolizer, uint64_t address);
// Gives the pages read so far back to the page cache.
void symbolizer_release_pages(struct symbolizer *symbolizer);
