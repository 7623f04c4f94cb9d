// Finds what a JIT has registered with debuggers and with the unwinder of libgcc or LLVM, by
// following their lists in its memory. Only 64-bit processes are known.
#pragma once

#include "object/code_listing.h"
#include "runtime/target.h"

// A shared unwinder has less than this of variables. In a larger file, its lists need symbols.
#define MAX_HEAD_SIZE (8 * KIB)

// Memory in which a list begins: a `jit_descriptor`, or an unwinder's variables among others.
struct list_head {
    uint64_t address, size;
    uint64_t initialized_size; // LLVM's are in this part, and libgcc's after it
};
typedef VEC(struct list_head) list_heads;

struct registration {
    uint64_t address, size;
    uint64_t key; // a hash of these and of the contents
};

struct registration_scan {
    uint64_t signature; // of the lists' heads, as the last scan left it; or 0
    bool is_unchanged;  // so `found` was not filled in
    VEC(struct registration) found;
    size_t cost; // in reads of a page
};

// False if the process could not be read. The caller frees `found`.
bool registrations_scan(struct target *target, enum code_part_kind kind, const list_heads *heads,
                        struct registration_scan *scan);
