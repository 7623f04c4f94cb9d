// A hash map from 64-bit keys to pointers that are not NULL. A zeroed map is empty.
#pragma once

#include "base/macros.h"

struct u64map_slot {
    uint64_t key;
    void *value;
};

struct u64map {
    struct u64map_slot *slots;
    size_t slot_count;
    size_t count;
};

// Frees the map, not the values, and leaves it empty and usable.
void u64map_free(struct u64map *map);
void *u64map_get(const struct u64map *map, uint64_t key);
// Both return the value that the key had, or NULL.
void *u64map_put(struct u64map *map, uint64_t key, void *value);
void *u64map_remove(struct u64map *map, uint64_t key);
// Removes the values for which `drop` returns true; it may free them.
void u64map_filter(struct u64map *map, bool (*drop)(void *value, void *context), void *context);

// The map must not gain or lose keys during the loop.
#define U64MAP_FOREACH(slot, map)                                                                  \
    for (struct u64map_slot * (slot) = u64map_next(map, NULL); (slot);                             \
         (slot) = u64map_next(map, slot))
struct u64map_slot *u64map_next(const struct u64map *map, const struct u64map_slot *previous);
