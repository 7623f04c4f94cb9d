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

static uint32_t id_in(const struct intern *table, uint32_t slot)
{
    return (slot & (table->slot_count - 1)) - 1;
}

static uint32_t slot_for(const struct intern *table, uint32_t id, uint32_t hash)
{
    return (hash & ~(table->slot_count - 1)) | (id + 1);
}

// The bits of the hash in a slot spare nearly every look at an entry that is another key's.
static inline uint32_t *find_slot(const struct intern *table, const void *bytes, size_t size,
                                  uint32_t hash)
{
    const size_t mask = table->slot_count - 1;
    for (size_t i = hash;; i++) {
        uint32_t *slot = &table->slots[i & mask];
        if (!*slot)
            return slot;
        if ((*slot ^ hash) > mask)
            continue;
        const struct intern_entry *entry = &table->entries.items[id_in(table, *slot)];
        if (entry->size == size && (!size || memcmp(entry->bytes, bytes, size) == 0))
            return slot;
    }
}

static bool has_room(const struct intern *table, size_t count)
{
    return count <= table->slot_count / 4 * 3;
}

void intern_reserve(struct intern *table, size_t count)
{
    if (has_room(table, count))
        return;
    free(table->slots);
    while (!has_room(table, count))
        table->slot_count = MAX(MIN_SLOTS, table->slot_count * 2);
    table->slots = xcalloc(table->slot_count, sizeof(*table->slots));
    for (size_t id = 0; id < table->entries.count; id++) {
        size_t hash = table->entries.items[id].hash, i = hash;
        while (table->slots[i & (table->slot_count - 1)])
            i++;
        table->slots[i & (table->slot_count - 1)] = slot_for(table, id, hash);
    }
}

static const void *store(struct intern *table, const void *bytes, size_t size, bool is_text)
{
    size_t needed = roundup(size + (is_text || !size), 8);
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
    if (is_text)
        copy[size] = '\0';
    return copy;
}

static inline uint32_t add_key(struct intern *table, const void *bytes, size_t size, bool is_text)
{
    if (!has_room(table, table->entries.count + 1))
        intern_reserve(table, table->entries.count + 1);
    uint32_t hash = hash_key(bytes, size), *slot = find_slot(table, bytes, size, hash);
    if (!*slot) {
        *slot = slot_for(table, table->entries.count, hash);
        vec_push(&table->entries, {store(table, bytes, size, is_text), size, hash});
    }
    return id_in(table, *slot);
}

uint32_t intern_add(struct intern *table, const void *bytes, size_t size)
{
    return add_key(table, bytes, size, true);
}

uint32_t intern_add_record(struct intern *table, const void *bytes, size_t size)
{
    return add_key(table, bytes, size, false);
}

uint32_t intern_find(const struct intern *table, const void *bytes, size_t size)
{
    return table->slots ? id_in(table, *find_slot(table, bytes, size, hash_key(bytes, size)))
                        : INTERN_NONE;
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
                __builtin_prefetch(&entries[id_in(table, later)]);
            if (next)
                __builtin_prefetch(entries[id_in(table, next)].bytes);
        }
        ids[i] = table->slots
                     ? id_in(table, *find_slot(table, keys[i].bytes, keys[i].size, keys[i].hash))
                     : INTERN_NONE;
    }
}

size_t intern_memory(const struct intern *table)
{
    return table->block_bytes + table->entries.capacity * sizeof(struct intern_entry) +
           table->slot_count * sizeof(*table->slots);
}
