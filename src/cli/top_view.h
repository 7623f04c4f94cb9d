// What `profd top` shows, and how keys change it. It touches neither the terminal nor the clock.
#pragma once

#include "cli/top_terminal.h"
#include "profile/kind.h"
#include "report/outline.h"

enum top_pane {
    PANE_FUNCTIONS,
    PANE_PROCESSES,
    PANE_COUNT,
};

struct top_process {
    int64_t pid;
    int64_t sum;        // in the window: of CPU time, events or allocated bytes
    struct amount held; // bytes now, and as the base when the window began
    const char *comm, *service;
};

// A function, in a form that outlasts a call tree. Its title changes as namesakes come and go.
struct top_function {
    char *title, *name, *file, *module;
};

// Zero it, and set the kind and the window.
struct top_view {
    const struct kind *kind;
    uint64_t window;
    // Oldest first. If the kind has levels, the window begins where the first one ends.
    VEC(struct profile *) profiles;

    // What was chosen.
    enum function_order order;
    bool sorts_by_growth;
    enum top_pane pane;
    size_t cursors[PANE_COUNT];
    int64_t pid; // the one process to show, or 0
    VEC(struct top_function)
    callees; // the functions that were opened in turn; the last one's callers show
    bool is_paused;

    // What follows from it.
    struct call_tree *tree;
    function_rows functions;
    VEC(struct top_process) processes;
    int64_t total, duration;
    struct amount held;
    int64_t sampled_duration; // of the sums; a pause leaves it short of `duration`
    uint64_t lost;
    int64_t shown_total; // of the chosen process
};

void top_view_free(struct top_view *view);
// Takes the profile over.
void top_view_add(struct top_view *view, struct profile *profile);
void top_view_press(struct top_view *view, int key);

// Appends a whole screen, or without `is_live` plain lines with no cursor and no keys.
void top_view_draw(const struct top_view *view, struct screen_size size, bool is_live,
                   struct buffer *out);
