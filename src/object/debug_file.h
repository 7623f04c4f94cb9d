// Finds the separate file that holds an ELF file's debug information, and verifies it. Where such
// files lie is the business of a `debug_source`.
#pragma once

#include "object/elf_file.h"

#define MAX_DEBUG_LINK_SIZE 512
// A source offers a few places for each debug directory.
#define MAX_DEBUG_CANDIDATES 64

enum debug_kind {
    DEBUG_SEPARATE,   // `link` is the file name in .gnu_debuglink, or ""
    DEBUG_SUPPLEMENT, // `link` is the path of dwz's common file
    DEBUG_PACKAGE,    // the binary's .dwp
    DEBUG_SPLIT,      // `link` is the path of a .dwo, which may be relative to `build_directory`
    DEBUG_BINARY,     // the program itself, for a profile that was recorded elsewhere
};

// Plain data, so that a worker can send it.
struct debug_query {
    uint32_t kind;
    uint32_t cursor; // 0 at first; the source moves it past the candidate that it returns
    struct build_id build_id;
    char link[MAX_DEBUG_LINK_SIZE];
    char build_directory[MAX_DEBUG_LINK_SIZE];
};

enum debug_notice {
    NOTICE_MISMATCH, // about the candidate that was returned last
    NOTICE_COMPRESSION,
    NOTICE_TOO_LARGE,
    NOTICE_NO_SPLIT_UNIT,
    NOTICE_NO_SUPPLEMENT,
    NOTICE_DAMAGED_DWARF,
    NOTICE_KINDS,
};

// Either function may be NULL.
struct debug_source {
    // The next candidate as a descriptor for the caller to close, or -1 when there are no more.
    int (*open)(void *context, struct debug_query *query);
    // Tells why names may be poorer than they could be.
    void (*notice)(void *context, enum debug_notice notice);
    void *context;
};

// What a file has to offer. Plain data too.
struct debug_contents {
    struct build_id build_id;
    uint8_t has_code, has_symbols, has_dwarf;
};

struct debug_contents debug_contents_of(const struct elf_file *file);

void debug_source_notice(const struct debug_source *source, enum debug_notice notice);

// Each returns a file for the caller to free, or NULL.

// By build ID or .gnu_debuglink.
struct elf_file *debug_file_open(const struct elf_file *file, const struct debug_source *source);
// The file with this build ID.
struct elf_file *debug_file_open_supplement(const struct build_id *id, const char *path,
                                            const struct debug_source *source);
