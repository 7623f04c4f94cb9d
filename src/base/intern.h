// Gives each distinct byte string a dense id, from 0 up. A zeroed table is empty. Use a struct as
// a key only if it has no padding.
#pragma once

#include "base/vec.h"

#define INTERN_NONE UINT32_MAX

struct intern_entry {
    const void *bytes;
    uint32_t size;
    uint32_t hash;
};

struct intern {
    VEC(struct intern_entry) entries;
    VEC(char *) blocks;
    char *spare;
    size_t spare_size;
    size_t block_bytes;
    uint32_t *slots; // 0 when empty; else id + 1, and in the spare bits those of the hash
    size_t slot_count;
};

// Leaves the table empty and usable.
void intern_free(struct intern *table);
// A key is new if its id equals the count before the call.
uint32_t intern_add(struct intern *table, const void *bytes, size_t size);
// The same for a key that is no text, and so needs no NUL after it.
uint32_t intern_add_record(struct intern *table, const void *bytes, size_t size);
uint32_t intern_find(const struct intern *table, const void *bytes, size_t size);
// Makes room for this many keys in all.
void intern_reserve(struct intern *table, size_t count);
// For each key of `other`, its id in `table` or INTERN_NONE. Much faster than one at a time.
void intern_find_all(const struct intern *table, const struct intern *other, uint32_t *ids);
size_t intern_memory(const struct intern *table);

static inline size_t intern_count(const struct intern *table)
{
    return table->entries.count;
}

// The stored copy: aligned to 8, followed by a NUL unless it is a record, and in place until the
// table is freed.
static inline const void *intern_bytes(const struct intern *table, uint32_t id)
{
    return table->entries.items[id].bytes;
}

static inline size_t intern_size(const struct intern *table, uint32_t id)
{
    return table->entries.items[id].size;
}
