// The sampled memory that one address space holds: points in the order of their addresses, each of
// which stands for some bytes. It does no I/O.
#pragma once

#include "base/vec.h"

// The sample that some points belong to.
struct holder {
    uint32_t references;
    uint32_t sample;      // in the present batch, or one of the two below
    uint32_t batch_count; // tells whether it has been carried into the next batch yet
    uint64_t object_size; // 0 for pages
};

#define HOLDER_EXPECTED UINT32_MAX
#define HOLDER_WITHDRAWN (UINT32_MAX - 1)

struct held_point {
    uint64_t address, bytes;
    struct holder *holder; // with a reference
};

// A zeroed one is empty.
typedef VEC(struct held_point) held_points;

void holder_unref(struct holder *holder);

void held_points_free(held_points *points);
// Shares the bytes out over `count` points, evenly through the aligned block of `span` bytes that
// holds `address`. Both are powers of two. They replace whatever was in the block.
void held_points_add(held_points *points, struct holder *holder, uint64_t address, uint64_t span,
                     size_t count, uint64_t bytes);
void held_points_remove(held_points *points, uint64_t address, uint64_t size);
// The points replace whatever was at the new address.
void held_points_move(held_points *points, uint64_t address, uint64_t size, uint64_t new_address);
// Merges light neighbours until at most `count` points are left, which must be 8 or more. One of
// each pair stays, with a chance in proportion to its bytes, so no holder gains on average.
void held_points_thin(held_points *points, size_t count, uint64_t *dice);
