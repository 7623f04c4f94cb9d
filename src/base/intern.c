#include "base/intern.h"

#include <xxhash.h>

#define MIN_SLOTS 16
#define MIN_BLOCK_SIZE ((size_t)256)
#define MAX_BLOCK_SIZE (64 * KIB)

void intern_free(struct intern *table)
{
    VEC_FOREACH (block, &table->blocks)
        free(*block);
    vec_free(&table->blocks);
    vec_free(&table->entries);
    free(table->slots);
    *table = (struct intern){0};
}

// The seed is an address, so ASLR keeps input from choosing its own collisions.
static uint32_t hash_key(const void *bytes, size_t size)
{
    return XXH3_64bits_withSeed(bytes, size, (uintptr_t)intern_free);
}

static uint32_t *find_slot(const struct intern *table, const void *bytes, size_t size,
                           uint32_t hash)
{
    for (size_t i = hash;; i++) {
        uint32_t *slot = &table->slots[i & (table->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct intern_entry *entry = &table->entries.items[*slot - 1];
        if (entry->hash == hash && entry->size == size &&
            (!size || memcmp(entry->bytes, bytes, size) == 0))
            return slot;
    }
}

void intern_reserve(struct intern *table, size_t count)
{
    if (count * 2 <= table->slot_count)
        return;
    free(table->slots);
    while (count * 2 > table->slot_count)
        table->slot_count = MAX(MIN_SLOTS, table->slot_count * 2);
    table->slots = xcalloc(table->slot_count, sizeof(*table->slots));
    for (size_t id = 0; id < table->entries.count; id++) {
        size_t i = table->entries.items[id].hash;
        while (table->slots[i & (table->slot_count - 1)])
            i++;
        table->slots[i & (table->slot_count - 1)] = id + 1;
    }
}

static const void *store(struct intern *table, const void *bytes, size_t size)
{
    size_t needed = roundup(size + 1, 8);
    if (needed > table->spare_size) {
        size_t usual = MIN(MAX(table->block_bytes, MIN_BLOCK_SIZE), MAX_BLOCK_SIZE);
        table->spare_size = MAX(needed, usual);
        table->spare = xreallocarray(NULL, table->spare_size, 1);
        table->block_bytes += table->spare_size;
        vec_push(&table->blocks, table->spare);
    }
    char *copy = table->spare;
    table->spare += needed;
    table->spare_size -= needed;
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

static inline uint32_t add_hashed(struct intern *table, const void *bytes, size_t size,
                                  uint32_t hash)
{
    intern_reserve(table, table->entries.count + 1);
    uint32_t *slot = find_slot(table, bytes, size, hash);
    if (!*slot) {
        vec_push(&table->entries, {store(table, bytes, size), size, hash});
        *slot = table->entries.count;
    }
    return *slot - 1;
}

uint32_t intern_add(struct intern *table, const void *bytes, size_t size)
{
    return add_hashed(table, bytes, size, hash_key(bytes, size));
}

uint32_t intern_copy(struct intern *table, const struct intern *other, uint32_t id)
{
    struct intern_entry entry = other->entries.items[id];
    return add_hashed(table, entry.bytes, entry.size, entry.hash);
}

uint32_t intern_find(const struct intern *table, const void *bytes, size_t size)
{
    return table->slots ? *find_slot(table, bytes, size, hash_key(bytes, size)) - 1 : INTERN_NONE;
}

// A lookup waits for memory three times: for the slot, the entry and the bytes. Asking for each a
// few keys ahead lets the waits overlap.
void intern_find_all(const struct intern *table, const struct intern *other, uint32_t *ids)
{
    const size_t ahead = 4, count = other->entries.count, mask = table->slot_count - 1;
    const struct intern_entry *keys = other->entries.items, *entries = table->entries.items;
    for (size_t i = 0; i < count; i++) {
        if (table->slots && i + 3 * ahead < count) {
            __builtin_prefetch(&table->slots[keys[i + 3 * ahead].hash & mask]);
            uint32_t later = table->slots[keys[i + 2 * ahead].hash & mask];
            uint32_t next = table->slots[keys[i + ahead].hash & mask];
            if (later)
                __builtin_prefetch(&entries[later - 1]);
            if (next)
                __builtin_prefetch(entries[next - 1].bytes);
        }
        ids[i] = table->slots ? *find_slot(table, keys[i].bytes, keys[i].size, keys[i].hash) - 1
                              : INTERN_NONE;
    }
}

size_t intern_memory(const struct intern *table)
{
    return table->block_bytes + table->entries.capacity * sizeof(struct intern_entry) +
           table->slot_count * sizeof(*table->slots);
}
