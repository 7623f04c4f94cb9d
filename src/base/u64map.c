#include "base/u64map.h"

#include "base/vec.h"

#define MIN_SLOTS 8

void u64map_free(struct u64map *map)
{
    free(map->slots);
    *map = (struct u64map){0};
}

static size_t home_of(const struct u64map *map, uint64_t key)
{
    key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15ULL;
    return (key >> 32) & (map->slot_count - 1);
}

static struct u64map_slot *find_slot(const struct u64map *map, uint64_t key)
{
    size_t i = home_of(map, key);
    while (map->slots[i].value && map->slots[i].key != key)
        i = (i + 1) & (map->slot_count - 1);
    return &map->slots[i];
}

void *u64map_get(const struct u64map *map, uint64_t key)
{
    return map->count ? find_slot(map, key)->value : NULL;
}

static void grow(struct u64map *map)
{
    struct u64map old = *map;
    map->slot_count = MAX(MIN_SLOTS, old.slot_count * 2);
    map->slots = xcalloc(map->slot_count, sizeof(*map->slots));
    U64MAP_FOREACH (slot, &old)
        *find_slot(map, slot->key) = *slot;
    free(old.slots);
}

void *u64map_put(struct u64map *map, uint64_t key, void *value)
{
    if (map->count * 3 >= map->slot_count * 2)
        grow(map);
    struct u64map_slot *slot = find_slot(map, key);
    void *previous = slot->value;
    map->count += !previous;
    *slot = (struct u64map_slot){key, value};
    return previous;
}

void *u64map_remove(struct u64map *map, uint64_t key)
{
    void *value = u64map_get(map, key);
    if (!value)
        return NULL;
    // Later entries of the run move back into the gap, so no tombstones build up.
    size_t mask = map->slot_count - 1;
    size_t gap = find_slot(map, key) - map->slots;
    for (size_t i = (gap + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - gap) & mask)) {
            map->slots[gap] = map->slots[i];
            gap = i;
        }
    }
    map->slots[gap].value = NULL;
    map->count--;
    return value;
}

void u64map_filter(struct u64map *map, bool (*drop)(void *value, void *context), void *context)
{
    AUTO_VEC(uint64_t) dropped = {0};
    U64MAP_FOREACH (slot, map) {
        if (drop(slot->value, context))
            vec_push(&dropped, slot->key);
    }
    VEC_FOREACH (key, &dropped)
        u64map_remove(map, *key);
}

struct u64map_slot *u64map_next(const struct u64map *map, const struct u64map_slot *previous)
{
    for (size_t i = previous ? previous - map->slots + 1 : 0; i < map->slot_count; i++) {
        if (map->slots[i].value)
            return &map->slots[i];
    }
    return NULL;
}
