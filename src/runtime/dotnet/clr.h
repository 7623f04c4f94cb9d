// The runtime of one .NET process, as an errand reads it. All that takes a `struct clr` reads the
// process directly, so it can hang.
#pragma once

#include "base/u64map.h"
#include "runtime/dotnet/code.h"
#include "runtime/dotnet/layout.h"
#include "runtime/dotnet/machine.h"

// Such as a heap of the JIT, or an image with ReadyToRun code.
struct code_section {
    uint64_t start, end;
    uint64_t known_from; // not 0 if other code was here before
    uint64_t found_at;   // when it was first read
    bool can_be_freed, holds_stubs;
    struct {
        uint64_t owner, base, map; // all 0 unless it is a heap
    } heap;
    struct {
        uint64_t info, functions, debug_info; // all 0 unless it is an image
        uint32_t count, version;
        struct extent stubs;
    } image;
};

struct clr {
    struct remote remote;
    const struct clr_machine *machine;
    struct clr_layout layout;
    uint64_t debugger_table; // its first word leads to the map of sections, once the runtime is up
    VEC(struct code_section) sections;
    struct u64map assemblies; // by their modules' addresses; only those that stay loaded
    struct u64map pdbs;       // by a hash of their ids
    size_t pdb_memory;
};

// A function's entry in a table, and the method that it is part of.
struct found_function {
    uint64_t base, entry; // offsets in the entry count from the base
    uint64_t method_start, method;
    uint64_t header;      // if the JIT made it
    uint32_t first_index; // else that of the method's first entry
};

// Stubs tell no size, so only an address that has run is taken for one.
enum address_origin {
    ADDRESS_GUESSED,
    ADDRESS_HAS_RUN,
    ADDRESS_OF_RUNTIME, // it has run, in memory where no other JIT puts code
};

// Accepts NULL.
void clr_free(struct clr *clr);
// The code that is at an address now, to free; or NULL.
struct managed_code *clr_read_code(struct clr *clr, uint64_t address, enum address_origin origin);

static inline uint64_t clr_field(struct clr *clr, uint64_t structure, enum clr_field field,
                                 size_t size)
{
    return structure ? remote_number(&clr->remote, structure + clr->layout.offsets[field], size)
                     : 0;
}

static inline uint64_t clr_pointer(struct clr *clr, uint64_t structure, enum clr_field field)
{
    return clr_field(clr, structure, field, sizeof(uint64_t));
}

// For a field whose offset may be CLR_UNKNOWN. Returns what `follow` makes of it, which must be 0
// for any wrong offset, and keeps the offset that works.
uint64_t clr_probe(struct clr *clr, enum clr_field field,
                   uint64_t (*follow)(struct clr *clr, void *context), void *context);
// How many of a table's functions begin at or before an offset.
uint32_t clr_count_functions(struct clr *clr, uint64_t table, uint32_t count, uint64_t offset);
