// The recipes that BPF has, and the sections of their output that need not be sent again. It
// belongs to the thread that drains. A zeroed one is empty.
#pragma once

#include "base/reader.h"
#include "base/u64map.h"
#include "recipe_code.h"

struct recipe_slot {
    uint64_t hash, last_taken;
    uint64_t cgroup; // of the first of its users
    uint32_t users;
};

struct recipe_store {
    struct recipe_slot slots[MAX_RECIPES];
    uint64_t takes, salt;
    bool said_full;
    struct kept_sections *kept; // BPF's map; it lists only what is in `young`
    struct u64map young, old;
    size_t young_bytes;
    uint64_t aged_at;
    uint32_t readers; // who may point at sections
};

void recipe_store_free(struct recipe_store *store);
// Puts the code into the map unless it is there, and fills in all of `call` but its arguments.
// False if all slots are in use.
bool recipe_store_take(struct recipe_store *store, int map, const struct recipe_code *code,
                       uint64_t cgroup, struct recipe_call *call);
void recipe_store_release(struct recipe_store *store, const struct recipe_call *call);

// Sections may be kept and found between these two calls, and hold until the second. The time is
// that of a sample.
void recipe_store_enter(struct recipe_store *store, uint64_t time);
void recipe_store_leave(struct recipe_store *store);
void recipe_store_keep(struct recipe_store *store, int map, uint64_t key, struct reader bytes);
// A failed reader if it is gone.
struct reader recipe_store_find(const struct recipe_store *store, uint64_t key);
