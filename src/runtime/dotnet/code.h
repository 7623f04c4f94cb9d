// One stretch of a .NET process's code, with all that is needed to step over it and to name it.
#pragma once

#include "runtime/dotnet/pdb.h"
#include "runtime/frames.h"

enum code_kind {
    CODE_METHOD,
    CODE_FUNCLET,   // a method's catch or finally block, which has a frame of its own
    CODE_JUMP_STUB, // leaves the stack alone
    CODE_STUB,      // may push a few words
};

enum code_life {
    LIVES_FOREVER,      // also when a better version of the method replaces it
    LIVES_WITH_MAPPING, // of an assembly that can be unloaded
    LIVES_ALONE,        // a dynamic method, whose place the next one may take
};

struct managed_code {
    uint64_t start, end;
    uint64_t method_start;
    // It was there at these monotonic times, and between them.
    uint64_t known_from, known_until;
    uint64_t section_found_at;
    uint64_t freed_bytes; // of its heap so far, if it lives alone
    enum code_kind kind;
    enum code_life life;
    bool was_used;
    struct runtime_function function; // has its own strings; the name may be NULL
    line_list lines;                  // by offsets from `method_start`
    VEC(uint8_t) unwind_data;
};

// Accepts NULL.
void managed_code_free(struct managed_code *code);
DEFINE_CLEANUP(struct managed_code *, managed_code_free)
size_t managed_code_memory(const struct managed_code *code);
