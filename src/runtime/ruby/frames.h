// Copies the control frames of an execution context, and names them.
#pragma once

#include "runtime/recipe/plan.h"
#include "runtime/ruby/objects.h"
#include "runtime/splice.h"

void ruby_copy_frames(const struct ruby_recipe *ruby, struct recipe_value context);
// Returns how many it has read, innermost first. `room` is at least 1.
size_t ruby_read_frames(struct recipe_output *output, bool is_collecting, struct frame_table *table,
                        struct interpreted_frame *frames, size_t room);
