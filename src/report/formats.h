// The ways to write a finished call tree. A failed write shows in ferror().
#pragma once

#include <stdio.h>

#include "report/outline.h"

// Exports show samples without any frame as this.
#define NO_STACK_FRAME "[no stack]"
#define FEWER_CURE " (choose fewer with --from and --to, --since or --where)"

struct layout {
    const char *title;
    uint64_t max_rows; // of each table; 0 for all
    enum function_order order;
    const string_list *by;       // labels to group by
    const struct call_tree *raw; // for a page of explained waits to switch to; may be NULL
};

void write_top(const struct call_tree *tree, const struct layout *layout, FILE *out);
void write_tree(const struct call_tree *tree, const struct layout *layout, FILE *out);
void write_folded(const struct call_tree *tree, const struct layout *layout, FILE *out);
void write_svg(const struct call_tree *tree, const struct layout *layout, FILE *out);
void write_html(const struct call_tree *tree, const struct layout *layout, FILE *out);

// These two fail for a tree that their format cannot hold.
int check_firefox(const struct call_tree *tree, struct error *error);
int check_speedscope(const struct call_tree *tree, struct error *error);
void write_firefox(const struct call_tree *tree, const struct layout *layout, FILE *out);
void write_speedscope(const struct call_tree *tree, const struct layout *layout, FILE *out);
