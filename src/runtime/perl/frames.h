// Copies a thread's Perl frames within the sample, and reads the copy. No name is remembered from
// one sample to the next, so a sub that is freed cannot lend its name to another.
#pragma once

#include "runtime/perl/layout.h"
#include "runtime/recipe/plan.h"
#include "runtime/splice.h"

// More than a recipe has steps for.
#define MAX_PERL_FRAMES 3000

// The values of an interpreter's variables.
struct perl_state {
    struct recipe_value saves, save_count, statement, stack, trap;
};

void perl_copy_frames(struct recipe *recipe, const struct perl_layout *layout, bool has_threads,
                      const struct perl_state *state);

struct perl_frames {
    struct reader traps;     // the addresses of the JMPENVs, innermost first
    struct reader saved_ops; // and whatever else Perl has saved that points into the C stack
    size_t count;
    bool is_whole;
    bool ends_in_main; // the last frame is the main program's, whether that is running or not
    struct interpreted_frame frames[MAX_PERL_FRAMES];
};

void perl_read_frames(struct recipe_output *output, struct frame_table *table,
                      struct perl_frames *frames);
