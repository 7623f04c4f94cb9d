// What an ELF file offers for heap profiles. It has no pointers, so a worker can send it as it is.
#pragma once

#include <stdint.h>

#include "allocation_types.h"

// One of the probes otel_memory:alloc and otel_memory:free.
struct heap_site {
    uint64_t offset;    // in the file
    uint32_t semaphore; // the same, or 0
    uint8_t is_free;
    struct operand arguments[ARGUMENT_COUNT];
};

// All zeros for a file that is not ELF.
struct heap_traits {
    uint8_t is_foreign;  // 32-bit, or for another architecture
    uint8_t is_static;   // a program that no loader preloads into
    uint8_t is_go;       // it has Go's runtime
    uint8_t has_malloc;  // which it exports
    uint8_t is_library;  // it has a soname
    uint8_t is_unusable; // it has the probes, but too many, or ones that make no sense
    uint32_t site_count; // 0 unless the probes can be used
    struct heap_site sites[MAX_HEAP_SITES];
};
