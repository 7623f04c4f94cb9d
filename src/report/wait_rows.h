// A call tree of waits in words: who waited, in which call, and who ended it. The tree's titles
// must have been given.
#pragma once

#include "report/outline.h"

struct named_amount {
    const char *name;
    struct amount amount;
};

struct wait_row {
    const char *state; // "sleeping: lock"; empty if that is not known
    const char *place; // "pthread_mutex_lock < want_lock < serve"
    struct amount amount;
    VEC(struct named_amount) wakers; // the largest first
};

struct wait_rows {
    VEC(struct wait_row) rows; // the largest first
    struct intern texts;
};

// The waits below a row of the outline.
struct wait_rows wait_rows_of(const struct outline *outline, size_t row);
void wait_rows_free(struct wait_rows *rows);
// For each cell, the node of the function whose own time it is: for a wait, the program's function
// that made the call. Free the result.
uint32_t *wait_owners_of(const struct call_tree *tree);
// For each cell, who ended its wait, as an id in `texts`, which must be empty; 0 for nobody. Free
// the result.
uint32_t *wait_wakers_of(const struct call_tree *tree, struct intern *texts);
// Moves the amounts of idle cells to `tree->idle`, unless they are all there is.
void wait_set_idle_aside(struct call_tree *tree);
// For each cell, whether that has emptied it. Free the result.
bool *wait_cells_aside(const struct call_tree *tree);
// Appends lines, not yet escaped, on the time in each state and on what was set aside.
void word_waits(const struct call_tree *tree, string_list *lines);
