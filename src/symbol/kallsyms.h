// The text of /proc/kallsyms, and a table of its functions that takes about 15 bytes for each.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

// The kernel's KSYM_NAME_LEN.
#define KALLSYMS_NAME_SIZE 512

struct kallsyms_line {
    uint64_t address;
    bool is_code;
    const char *name;
    const char *owner; // a module, "bpf" or the like; NULL for the kernel itself
};

// Cuts the text apart in place.
bool kallsyms_parse_line(char *text, struct kallsyms_line *line);

struct kallsyms_block {
    uint64_t address;
    size_t position;
};

// A function reaches to the start of the next one. A zeroed table is empty.
struct kallsyms_table {
    VEC(struct kallsyms_block) blocks;
    struct buffer entries;
    size_t count;
    uint64_t highest_address; // that was offered
    uint64_t last_address;    // of an entry
    char last_name[KALLSYMS_NAME_SIZE];
};

// Leaves the table empty and usable.
void kallsyms_table_free(struct kallsyms_table *table);
// Addresses must rise; of several names for one address the first is kept. "" starts a gap.
void kallsyms_table_add(struct kallsyms_table *table, uint64_t address, const char *name);
bool kallsyms_table_find(const struct kallsyms_table *table, uint64_t address,
                         char name[KALLSYMS_NAME_SIZE]);
