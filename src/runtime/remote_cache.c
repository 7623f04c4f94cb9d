#include "runtime/remote_cache.h"

// Most words that are no pointers are small, and a read that fails costs a system call.
#define LOWEST_ADDRESS 0x10000

void remote_cache_forget(struct remote_cache *cache)
{
    cache->count = cache->filled = 0;
    memset(cache->slots, 0, sizeof(cache->slots));
}

static size_t find_block(struct remote_cache *cache, uint64_t address)
{
    uint64_t start = address - address % REMOTE_BLOCK_SIZE;
    size_t slot = (start * 0x9e3779b97f4a7c15 >> 32) % ARRAY_SIZE(cache->slots);
    for (; cache->slots[slot]; slot = (slot + 1) % ARRAY_SIZE(cache->slots)) {
        if (cache->pieces[cache->slots[slot] - 1].address == start)
            return cache->slots[slot] - 1;
    }
    if (cache->count == REMOTE_BLOCKS) {
        remote_cache_forget(cache);
        return find_block(cache, address);
    }
    size_t index = cache->count++;
    cache->pieces[index] = (struct remote_piece){start, REMOTE_BLOCK_SIZE, cache->blocks[index]};
    cache->slots[slot] = cache->count;
    return index;
}

void remote_cache_expect(struct remote_cache *cache, uint64_t address)
{
    // The rest of the room is for those that are not expected.
    if (address >= LOWEST_ADDRESS && cache->count < REMOTE_BLOCKS * 3 / 4)
        find_block(cache, address);
}

uint64_t remote_cache_word(struct remote_cache *cache, uint64_t address)
{
    if (address < LOWEST_ADDRESS || cache->remote->work >= MAX_REMOTE_WORK)
        return 0;
    size_t index = find_block(cache, address);
    if (index >= cache->filled) {
        remote_gather(cache->remote, cache->pieces + cache->filled, cache->count - cache->filled);
        cache->filled = cache->count;
    }
    uint64_t word = cache->blocks[index][address % REMOTE_BLOCK_SIZE / sizeof(word)];
    return word >> 8 * (address % sizeof(word));
}

uint64_t remote_cache_watch(struct remote_cache *cache, uint64_t address)
{
    uint64_t value = remote_cache_word(cache, address);
    vec_push(&cache->witnesses, {address, value});
    return value;
}

void remote_cache_expect_all(struct remote_cache *cache, const struct witness *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        remote_cache_expect(cache, list[i].address);
}

bool remote_cache_confirms(struct remote_cache *cache, const struct witness *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (remote_cache_word(cache, list[i].address) != list[i].value)
            return false;
    }
    return true;
}
