// Words of a process's memory, read a block at a time, for an errand that follows many pointers.
// Words that a result rests on are noted as its *witnesses*. If they are the same later, so is it.
#pragma once

#include "base/vec.h"
#include "runtime/remote.h"

// A block costs little more to read than a word, and holds several objects.
#define REMOTE_BLOCK_SIZE 1024
#define REMOTE_BLOCKS 256

// Once its `remote` has done this much, which takes about a second, all words read as 0.
#define MAX_REMOTE_WORK (2 * MIB)

struct witness {
    uint64_t address, value;
};

typedef VEC(struct witness) witness_list;

// A zeroed one is empty, but needs `remote`.
struct remote_cache {
    struct remote *remote;
    witness_list witnesses; // its user's, to clear and to free
    size_t count, filled;
    uint16_t slots[4 * REMOTE_BLOCKS]; // 0, or 1 + the index of a block
    struct remote_piece pieces[REMOTE_BLOCKS];
    uint64_t blocks[REMOTE_BLOCKS][REMOTE_BLOCK_SIZE / sizeof(uint64_t)];
};

// What is read from now on is read anew.
void remote_cache_forget(struct remote_cache *cache);
// Has the word read along with the next one that is missing, in the same system call.
void remote_cache_expect(struct remote_cache *cache, uint64_t address);
// The bytes from the address to the end of its aligned word; 0 if they cannot be read.
uint64_t remote_cache_word(struct remote_cache *cache, uint64_t address);
// The same, and the word becomes a witness.
uint64_t remote_cache_watch(struct remote_cache *cache, uint64_t address);

void remote_cache_expect_all(struct remote_cache *cache, const struct witness *list, size_t count);
bool remote_cache_confirms(struct remote_cache *cache, const struct witness *list, size_t count);
