// Finds the Go runtime's function table in a file, and the `moduledata` that describes it.
#pragma once

#include "object/elf_file.h"

// Positions in `moduledata`, in words.
enum {
    GO_MODULE_TABLE = 0,
    GO_MODULE_NAMES = 1,
    GO_MODULE_TEXT = 22,
    GO_MODULE_WORDS = 52, // more than the fields that are of use, in any version
};

struct go_module {
    struct reader table;
    bool has_start_lines; // the layout of Go 1.20 and later
    uint8_t quantum;      // of instruction addresses
    uint64_t function_count, text;
    uint64_t names, units, files, values, functions; // offsets in `table`
    uint64_t words[GO_MODULE_WORDS];                 // zeros if there is no `moduledata`
};

bool go_module_find(const struct elf_file *file, struct go_module *module);
