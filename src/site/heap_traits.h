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

enum go_samples {
    GO_SAMPLES_NOT_GO,
    GO_SAMPLES_TAKEN,
    GO_SAMPLES_OFF, // by the linker, as nothing in the program reads them
    GO_SAMPLES_UNKNOWN_FORMAT,
};

// All zeros for a file that is not ELF.
struct heap_traits {
    uint8_t is_foreign;  // 32-bit, or for another architecture
    uint8_t is_static;   // a program that no loader preloads into
    uint8_t go_samples;  // enum go_samples
    uint8_t has_malloc;  // which it exports
    uint8_t is_library;  // it has a soname
    uint8_t is_unusable; // it has the probes, but too many, or ones that make no sense
    uint32_t site_count; // 0 unless the probes can be used
    struct heap_site sites[MAX_HEAP_SITES];
};
