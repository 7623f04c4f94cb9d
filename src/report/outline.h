// A call tree laid out for printing: every call, followed by those below it. A row joins the
// nodes that are one function with the same callers.
#pragma once

#include "report/call_tree.h"

struct outline_row {
    uint32_t parent; // a row
    uint32_t site;   // the one with most of the row's weight, if any has over half
    uint32_t depth;  // 0 for the root, which is the first row
    uint32_t end;    // the first row that is not below this one
    string_id name;  // the function's title
    struct amount self, total;
};

struct outline {
    const struct call_tree *tree;
    VEC(struct outline_row) rows;
};

enum outline_order {
    OUTLINE_BY_NAME,
    OUTLINE_BY_CHANGE, // the largest first
};

// The tree must be finished, and stay as it is while the outline is in use.
struct outline outline_of(const struct call_tree *tree, enum outline_order order);
void outline_free(struct outline *outline);
#define AUTO_OUTLINE CLEANUP(outline_free) struct outline

struct function_row {
    const char *name; // the title
    struct amount self;
    struct amount total; // a recursive function counts once in each stack
    struct call_site site;
};

typedef VEC(struct function_row) function_rows;

enum function_order {
    FUNCTIONS_BY_SELF,
    FUNCTIONS_BY_TOTAL,
    FUNCTIONS_BY_NAME,
};

// Both fill an empty vector. The first lists the functions below a row.
void outline_functions(const struct outline *outline, size_t row, function_rows *out);
// Each caller's row holds the part of the function's own amounts that comes through it.
void outline_callers(const struct outline *outline, string_id title, function_rows *out);
void function_rows_sort(function_rows *rows, enum function_order order);
