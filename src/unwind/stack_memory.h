// The part of a process's memory that a sample carries.
#pragma once

#include <string.h>

#include "base/macros.h"
#include "sample_record.h"
#include "unwind/ending.h"

struct stack_memory {
    struct stack_part parts[2];
    uint64_t parked[2];             // as in the sample
    const uint8_t *chunks;          // of both parts
    const __u64 *missing_chunks;    // a hole is unknown, not zero
    const struct frame_link *links; // from the lowest address up
    size_t link_count;
};

// Reads a number of up to 8 bytes. Returns STACK_WHOLE, or why the bytes are not there.
enum stack_ending stack_memory_read(const struct stack_memory *memory, uint64_t address,
                                    size_t size, uint64_t *value);
