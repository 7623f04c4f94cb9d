#include "preload/sampled.h"

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// A bucket is one cache line. A pointer whose bucket is full goes to the next table, which is eight
// times as large. The first has room for 1 GiB of heap or so, and the last for 1 TiB.
#define BUCKET_SLOTS 8
#define FIRST_TABLE_BITS 9
#define GROWTH_BITS 3
#define TABLE_COUNT 4

// Pointers are inverted, or a leak checker would take their blocks to be in use.
struct bucket {
    _Alignas(BUCKET_SLOTS * sizeof(uintptr_t)) uintptr_t slots[BUCKET_SLOTS];
};

uint8_t sampled_filter[UINT16_MAX + 1];

static struct bucket first_table[1 << FIRST_TABLE_BITS];
static struct bucket *tables[TABLE_COUNT] = {first_table};

static int bits_of(int level)
{
    return FIRST_TABLE_BITS + level * GROWTH_BITS;
}

// NULL if there is no such table yet.
static uintptr_t *slots_for(uintptr_t pointer, int level)
{
    struct bucket *table = __atomic_load_n(&tables[level], __ATOMIC_ACQUIRE);
    uint64_t hash = pointer * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    return table ? table[hash >> (64 - bits_of(level))].slots : NULL;
}

// Allocators hook mmap(), and may allocate there.
static void add_table(int level)
{
    int saved_errno = errno;
    size_t size = sizeof(struct bucket) << bits_of(level);
    void *table = (void *)syscall(SYS_mmap, 0L, size, (long)(PROT_READ | PROT_WRITE),
                                  (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
    if (table != MAP_FAILED &&
        !__atomic_compare_exchange_n(&tables[level], &(struct bucket *){NULL}, table, false,
                                     __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        syscall(SYS_munmap, table, size);
    errno = saved_errno;
}

// A count that has reached its top stays there.
static void count_in_filter(uintptr_t pointer, int change)
{
    uint8_t *count = &sampled_filter[sampled_filter_index(pointer)];
    uint8_t old = __atomic_load_n(count, __ATOMIC_RELAXED);
    while (old != UINT8_MAX && !__atomic_compare_exchange_n(count, &old, old + change, true,
                                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

static bool replace(uintptr_t *slots, uintptr_t old, uintptr_t new)
{
    for (uintptr_t *slot = slots; slot < slots + BUCKET_SLOTS; slot++) {
        if (__atomic_load_n(slot, __ATOMIC_RELAXED) == old &&
            __atomic_compare_exchange_n(slot, &(uintptr_t){old}, new, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return true;
    }
    return false;
}

bool sampled_add(uintptr_t pointer)
{
    // An earlier owner may have freed it by some call that has no hook.
    if (sampled_may_have(pointer))
        sampled_remove(pointer);
    for (int level = 0; level < TABLE_COUNT; level++) {
        if (!slots_for(pointer, level))
            add_table(level);
        uintptr_t *slots = slots_for(pointer, level);
        if (!slots)
            break;
        if (replace(slots, 0, ~pointer)) {
            count_in_filter(pointer, 1);
            return true;
        }
    }
    return false;
}

bool sampled_remove(uintptr_t pointer)
{
    uintptr_t *slots;
    for (int level = 0; ~pointer && level < TABLE_COUNT && (slots = slots_for(pointer, level));
         level++) {
        if (replace(slots, ~pointer, 0)) {
            count_in_filter(pointer, -1);
            return true;
        }
    }
    return false;
}
