// The frames of PHP functions: the recipe that copies them, and the reading of its output. Names
// come with each sample, so code that is freed and reused cannot lend its name to other code.
#pragma once

#include "runtime/php/layout.h"
#include "runtime/recipe/plan.h"
#include "runtime/splice.h"

// Adds to a recipe, given the address of the executor's globals.
void php_copy_frames(struct recipe *recipe, const struct php_layout *layout,
                     struct recipe_value globals);
// Returns their number, which is less than `room` if all are there.
size_t php_read_frames(struct recipe_output *output, struct frame_table *table,
                       struct interpreted_frame *frames, size_t room);
