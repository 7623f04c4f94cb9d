#include "sample/recipe_store.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"

// Some 10,000 functions with their names. The older generation takes as much again.
#define MAX_YOUNG_BYTES (2 * MIB)
// What the allocator and the table add to each.
#define SECTION_OVERHEAD 64
// Samples are walked out of order, and those from before an ageing count on the older generation.
#define MIN_GENERATION_TIME (5 * SECOND)

// A process can make up its layout, and must not leave the others without a slot.
#define MAX_RECIPES_OF_CGROUP (MAX_RECIPES / 2)

struct kept_section {
    size_t size;
    uint8_t bytes[];
};

static void free_generation(struct u64map *sections)
{
    U64MAP_FOREACH (slot, sections)
        free(slot->value);
    u64map_free(sections);
}

void recipe_store_free(struct recipe_store *store)
{
    free_generation(&store->young);
    free_generation(&store->old);
    if (store->kept)
        munmap(store->kept, sizeof(*store->kept));
}

// Plans of executables may still name a slot that has no users, so the oldest of those makes way.
static struct recipe_slot *choose_slot(struct recipe_store *store, uint64_t hash, uint64_t cgroup)
{
    struct recipe_slot *oldest = NULL, *same = NULL;
    size_t held = 0;
    for (struct recipe_slot *slot = store->slots; slot < store->slots + MAX_RECIPES; slot++) {
        if (slot->hash == hash && slot->users)
            return slot;
        same = slot->hash == hash ? slot : same;
        held += slot->users && slot->cgroup == cgroup;
        if (!slot->users && (!oldest || slot->last_taken < oldest->last_taken))
            oldest = slot;
    }
    return held < MAX_RECIPES_OF_CGROUP ? same ?: oldest : NULL;
}

bool recipe_store_take(struct recipe_store *store, int map, const struct recipe_code *code,
                       uint64_t cgroup, struct recipe_call *call)
{
    struct recipe_slot *slot = choose_slot(store, code->hash, cgroup);
    if (!slot) {
        log_once(&store->said_full,
                 "more than %d builds of runtimes are running, or %d in one cgroup; the others "
                 "have only native frames",
                 MAX_RECIPES, MAX_RECIPES_OF_CGROUP);
        return false;
    }
    uint32_t index = slot - store->slots;
    if (slot->hash != code->hash)
        bpf_map_update_elem(map, &index, code, BPF_ANY);
    *slot = (struct recipe_slot){.hash = code->hash,
                                 .last_taken = ++store->takes,
                                 .cgroup = slot->users ? slot->cgroup : cgroup,
                                 .users = slot->users + 1};
    store->salt = store->salt ?: random_u64();
    call->hash = code->hash;
    call->salt = store->salt;
    call->slot = index;
    return true;
}

void recipe_store_release(struct recipe_store *store, const struct recipe_call *call)
{
    assert(store->slots[call->slot].users);
    store->slots[call->slot].users--;
}

void recipe_store_enter(struct recipe_store *store, uint64_t time)
{
    if (store->readers++ || store->young_bytes < MAX_YOUNG_BYTES ||
        time < store->aged_at + MIN_GENERATION_TIME)
        return;
    if (store->kept)
        memset(store->kept, 0, sizeof(*store->kept));
    free_generation(&store->old);
    store->old = store->young;
    store->young = (struct u64map){0};
    store->young_bytes = 0;
    store->aged_at = clock_monotonic();
}

void recipe_store_leave(struct recipe_store *store)
{
    assert(store->readers);
    store->readers--;
}

static void tell_bpf(struct recipe_store *store, int map, uint64_t key)
{
    if (!store->kept) {
        void *kept = mmap(NULL, sizeof(*store->kept), PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
        if (kept == MAP_FAILED)
            return;
        store->kept = kept;
    }
    volatile __u64 *pair = &store->kept->keys[key & (KEPT_SECTION_SLOTS - 2)];
    if (pair[0] != key && pair[1] != key) {
        pair[1] = pair[0];
        pair[0] = key;
    }
}

void recipe_store_keep(struct recipe_store *store, int map, uint64_t key, struct reader bytes)
{
    assert(store->readers);
    if (!u64map_get(&store->young, key)) {
        if (store->young_bytes >= MAX_YOUNG_BYTES)
            return;
        size_t size = reader_left(&bytes);
        struct kept_section *section = xreallocarray(NULL, 1, sizeof(*section) + size);
        section->size = size;
        reader_copy(&bytes, section->bytes, size);
        u64map_put(&store->young, key, section);
        store->young_bytes += size + SECTION_OVERHEAD;
    }
    tell_bpf(store, map, key);
}

struct reader recipe_store_find(const struct recipe_store *store, uint64_t key)
{
    const struct kept_section *section =
        u64map_get(&store->young, key) ?: u64map_get(&store->old, key);
    return section ? reader_of(section->bytes, section->size) : (struct reader){.failed = true};
}
