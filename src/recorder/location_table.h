// Gives each place in code a small id that outlasts batches and profiles, so that a stack is a row
// of ids, and what is learned about a place is kept by its id.
//
// A table only grows; one that has grown too large is replaced, and goes with its last batch. It
// belongs to the thread that drains. The thread that names may call location_table_get() for the
// ids in a batch that it was handed, and has `names` to itself.
#pragma once

#include "process/address_space.h"
#include "runtime/frames.h"
#include "symbol/name_memo.h"

// In place of a region's id.
#define REGION_RUNTIME (UINT32_MAX - 2)
#define REGION_KERNEL (UINT32_MAX - 1)
#define REGION_TRUNCATED UINT32_MAX

#define LOCATION_BLOCK_SIZE 2048
// More than the largest table and the largest batch come to. Further frames read as truncated.
#define MAX_LOCATIONS (1024 * LOCATION_BLOCK_SIZE)

// All JIT code is one region, which covers every user address but the first page.
#define JIT_START 0x1000

// What makes two mappings the same, in whichever process and at whichever address.
struct region_key {
    uint64_t object_id;  // 0 if there is no file, or it could not be opened
    uint64_t backing_id; // only then
    uint64_t offset, size;
};

struct runtime_line {
    const char *name, *file;
    uint32_t start_line, line;
    struct alias alias;
    uint32_t function; // a small id, the same for equal names, files and start lines
};

struct location {
    union {
        uint64_t offset;            // in the region's file; an address for kernel and JIT code
        struct runtime_line *lines; // for REGION_RUNTIME, innermost first
    };
    uint32_t region;
    uint32_t line_count;
};

struct location_table {
    uint32_t epoch; // for memos; never 0
    uint32_t count;
    _Atomic unsigned references;
    uint32_t *slots; // 0 when empty; else id + 1, and in the spare bits those of the hash
    size_t slot_count;
    struct intern regions; // struct region_key
    struct frame_table runtime_frames;
    VEC(uint32_t) of_runtime_frame; // ids, by those of `runtime_frames`
    size_t runtime_line_count;
    struct location *blocks[MAX_LOCATIONS / LOCATION_BLOCK_SIZE]; // they never move

    VEC(struct name_memo) names; // by id
};

struct location_table *location_table_new(uint32_t epoch);
struct location_table *location_table_ref(struct location_table *table);
// Accepts NULL.
void location_table_unref(struct location_table *table);
// An estimate that grows steadily.
size_t location_table_memory(const struct location_table *table);

// Each returns an id.
uint32_t location_table_add_region(struct location_table *table, const struct region_key *key);
uint32_t location_table_region_of(struct location_table *table, struct mapping *mapping);
// `frames` is the table that the runtime was given, which may be that of an earlier one.
uint32_t location_table_add_runtime(struct location_table *table, const struct frame_table *frames,
                                    uint32_t frame);
// `region` is the id, in `to`, of the location's region.
uint32_t location_table_copy(struct location_table *to, const struct location_table *from,
                             uint32_t id, uint32_t region);

// Finds the ids of a whole stack, which is much faster than one at a time. For REGION_RUNTIME,
// `offset` is the id already.
void location_table_add_all(struct location_table *table, const struct location *locations,
                            uint32_t *ids, size_t count);

static inline const struct location *location_table_get(const struct location_table *table,
                                                        uint32_t id)
{
    return &table->blocks[id / LOCATION_BLOCK_SIZE][id % LOCATION_BLOCK_SIZE];
}

static inline struct frame_table *location_table_runtime_frames(struct location_table *table)
{
    return &table->runtime_frames;
}
