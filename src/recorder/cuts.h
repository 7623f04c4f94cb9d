// Why and where stacks were cut, in words for a person. The metrics have only the ending.
#pragma once

#include <stdbool.h>

#include "base/macros.h"
#include "profile/kind.h"

// More than anyone reads, so that the frequent ones are not pushed out by the rare.
#define MAX_CUT_SITES 32
// Enough for a file's name. Longer ones are shortened.
#define CUT_NAME_SIZE 64

// An ending, told apart by what else is known of the stack.
enum cut_cause {
    CUT_MAPPINGS_MISSED,
    CUT_STRAY_ADDRESS,
    CUT_FILE_GONE,
    CUT_FILE_SET_ASIDE,
    CUT_FILE_PUT_OFF,
    CUT_NO_TABLES,
    CUT_BAD_TABLES,
    CUT_JIT_CODE,
    CUT_RUNTIME_FRAME,
    CUT_ARCHITECTURE,
    CUT_OUTSIDE_COPY,
    CUT_INTERPRETER,
    CUT_PAGE_ABSENT,
    CUT_USER_DEPTH,
    CUT_KERNEL_DEPTH,
    CUT_OVERDUE,
    CUT_CAUSE_COUNT,
};

struct cut {
    enum cut_cause cause;
    const char *detail; // a static text from a runtime, in place of that of the cause; or NULL
    bool is_in_jit_code;
    const struct jit_maker *jit; // a static one, or NULL if the process has none that is known
    char name[CUT_NAME_SIZE];    // of the file, or else of the program; any user's bytes
};

struct cut_site {
    struct cut cut;
    enum profile_kind kind;
    uint64_t key;     // equal for equal cuts
    uint64_t samples; // since it came into the table
    uint64_t rank;    // that, and the rank of the site that it replaced
};

// The most frequent cuts. It is plain data, and a zeroed one is empty.
struct cut_sites {
    struct cut_site items[MAX_CUT_SITES];
    size_t count;
};

void cut_sites_add(struct cut_sites *sites, enum profile_kind kind, const struct cut *cut);
// The most samples first.
void cut_sites_sort(struct cut_sites *sites);
// A line to free, safe for a terminal: "412 truncated in libz.so.1: CAUSE; CURE".
char *cut_site_describe(const struct cut_site *site);
