// The part of a process's memory that a sample carries.
#pragma once

#include <string.h>

#include "base/macros.h"
#include "sample_record.h"
#include "unwind/ending.h"

struct stack_memory {
    struct stack_part parts[STACK_PARTS];
    struct parked_registers parked;
    const uint8_t *chunks;          // of all parts
    const __u64 *missing_chunks;    // a hole is unknown, not zero
    const struct frame_link *links; // from the lowest address up
    size_t link_count;
};

// `position` is in `chunks`.
static inline bool stack_memory_is_missing(const struct stack_memory *memory, uint64_t position)
{
    uint64_t chunk = position / STACK_CHUNK_SIZE;
    return memory->missing_chunks[chunk / 64] >> chunk % 64 & 1;
}

// The bytes at an address if they are few and all in the first part, as is usual; or else NULL.
static inline const uint8_t *stack_memory_peek(const struct stack_memory *memory, uint64_t address,
                                               size_t size)
{
    uint64_t position = address - memory->parts[0].address;
    uint64_t length = memory->parts[0].chunks * STACK_CHUNK_SIZE;
    if (size - 1 >= STACK_CHUNK_SIZE || position >= length || length - position < size ||
        stack_memory_is_missing(memory, position) ||
        stack_memory_is_missing(memory, position + size - 1))
        return NULL;
    return memory->chunks + position;
}

// Reads a number of up to 8 bytes. Returns STACK_WHOLE, or why the bytes are not there.
enum stack_ending stack_memory_read(const struct stack_memory *memory, uint64_t address,
                                    size_t size, uint64_t *value);
