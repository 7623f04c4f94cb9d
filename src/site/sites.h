// The places where a function's code lies, and the instructions at which its calls begin and end.
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "base/vec.h"

// Py_DECREF has some 5,000 copies in CPython.
#define PROBE_MAX_SITES 32768
#define PROBE_MAX_POINTS 262144

enum site_kind {
    SITE_FUNCTION,
    SITE_INLINED,
    SITE_CLONE,
    SITE_PART, // the tail of a function that gcc has split; its calls are counted at the head
    SITE_KIND_COUNT,
};

// Why a site's count may differ from the calls in the source.
enum site_doubt {
    DOUBT_DUPLICATED,
    DOUBT_VECTORIZED,
    DOUBT_SEVERAL_ENTRIES,
    DOUBT_MERGED,
    DOUBT_MOVED,
    DOUBT_LOOP,
    DOUBT_RECURSION,
    DOUBT_UNDECODED,
    DOUBT_UNPROBEABLE,
    DOUBT_COUNT,
};

// In the order in which they act at one address.
enum point_role {
    POINT_EXIT,          // ends the open call, if there is one
    POINT_RESET,         // drops an open call that an exception or longjmp has left behind
    POINT_ENTRY,         // begins a call
    POINT_GUARDED_ENTRY, // begins a call unless one is open: a call may come by here again
    POINT_LAST_EXIT,     // ends the call after this instruction, which may also have begun it
    POINT_ROLE_COUNT,
};

enum frame_base {
    FRAME_FROM_SP,
    FRAME_FROM_FP,
    FRAME_UNKNOWN,
};

// A register plus an offset gives an address that is the same all through one call, and differs
// between all calls that are open at one time. That is what pairs an entry with its exit.
struct frame_rule {
    uint32_t base; // enum frame_base
    int32_t offset;
};

struct probe_point {
    uint64_t address;
    uint64_t offset; // in the file
    struct frame_rule frame;
    uint64_t role; // enum point_role
};

struct probe_site {
    enum site_kind kind;
    char *name;
    char *caller; // "" unless inlined
    char *file;   // of the call if inlined, else of the definition; "" if unknown
    uint32_t line;
    uint32_t doubts;       // a bit for each enum site_doubt
    bool has_tail_call;    // one that cannot be followed, so the time ends there
    uint64_t shown_offset; // of an instruction that is named after this site, for a stack's leaf
    VEC(struct probe_point) points;
};

struct probe_sites {
    VEC(struct probe_site) list;
    uint16_t machine;
    bool has_dwarf; // that describes the function
    bool is_go;
    uint64_t kernel_text; // the address of _stext, in a kernel
};

void probe_site_free(struct probe_site *site);
void probe_sites_free(struct probe_sites *sites);

static inline bool point_is_entry(const struct probe_point *point)
{
    return point->role == POINT_ENTRY || point->role == POINT_GUARDED_ENTRY;
}

static inline bool point_is_exit(const struct probe_point *point)
{
    return point->role == POINT_EXIT || point->role == POINT_LAST_EXIT;
}

static inline void site_add_doubt(struct probe_site *site, enum site_doubt doubt)
{
    site->doubts |= 1U << doubt;
}

const char *site_kind_name(enum site_kind kind);
// One word, and the sentence that explains it.
const char *site_doubt_name(enum site_doubt doubt);
const char *site_doubt_meaning(enum site_doubt doubt);

// Between the worker and profd. Decoding trusts nothing.
void probe_sites_encode(const struct probe_sites *sites, struct buffer *out);
bool probe_sites_decode(struct reader *reader, struct probe_sites *sites);
