// The frames that a virtual thread froze when it yielded, and has not thawed since. They lie in
// chunks on the Java heap, which change at each yield, so the sampler copies them.
#pragma once

#include "runtime/hotspot/jvm.h"
#include "runtime/recipe/builder.h"

// NULL unless the JVM could be read, and its library has its symbol table. Sets where a
// continuation returns to the method that entered it. For a mounted thread, the recipe emits the
// address of its entry on the carrier's stack. Then, for each chunk, come the address at
// which its innermost frame goes on, and pieces up to an empty one.
struct recipe *chunks_make_recipe(struct target *target, const struct jvm_layout *layout,
                                  const uint64_t symbols[JVM_SYMBOL_COUNT], uint64_t return_barrier,
                                  bool is_musl, uint64_t *entry_pc);

struct chunk_visitor {
    void (*interpreted)(void *context, uint64_t method, uint64_t position);
    // Returns the size of the frame that starts at `sp` in the copy, or 0 to give up.
    uint32_t (*compiled)(void *context, uint64_t pc, const struct reader *chunk, uint64_t sp);
    void *context;
};

// Goes through the copy of one chunk, from the innermost frame. Returns whether they led to its
// end.
bool chunk_visit(struct reader chunk, uint64_t first_pc, const struct jvm_cpu *cpu,
                 const struct code_map *map, const struct chunk_visitor *visitor);
// 0 outside the copy.
uint64_t chunk_word(const struct reader *chunk, uint64_t position);
