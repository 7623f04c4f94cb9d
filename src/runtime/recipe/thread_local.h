// Pieces of a recipe that find what belongs to the sampled thread.
#pragma once

#include "object/thread_local.h"
#include "runtime/recipe/builder.h"

// The address of a thread-local variable of the runtime's file. It jumps to `absent` if the thread
// has none yet. `is_musl` is in the file's `symbol_lookup`.
struct recipe_value recipe_thread_local(struct recipe *recipe, const struct tls_place *place,
                                        bool is_musl, struct recipe_label absent);
// What pthread_getspecific() would return. It jumps to `absent` in place of giving NULL.
struct recipe_value recipe_thread_specific(struct recipe *recipe, struct recipe_value key,
                                           bool is_musl, struct recipe_label absent);
