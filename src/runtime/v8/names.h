// Puts JavaScript's functions in place of the frames that the unwinder has found in V8's code.
#pragma once

#include "runtime/v8/functions.h"

// A zeroed one is ready once its heap has a layout and a way to read.
struct v8_names {
    struct v8_functions functions;
    struct v8_snapshot snapshot;
    bool has_met_outer_isolate; // whose frames the recipe did not get to
};

// It stays ready, and keeps its allowance.
void v8_names_free(struct v8_names *names);
// Returns whether any JavaScript on the stack has stayed without its frames.
bool v8_names_rewrite(struct v8_names *names, const struct runtime_sample *sample,
                      struct recipe_output *output, struct stack_edits *edits);
