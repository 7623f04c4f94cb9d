// Derives rules for one process's generated code from copies of it.
//
// The code is read a moment after a sample, and may have changed meanwhile. So it is read anew for
// each later sample, and where two reads differ, the samples between them get only the rules that
// both copies agree on. Code that came and went between two reads shows in the few bytes that each
// sample brings from its innermost frame, or in a step that leads to a dead end.
#pragma once

#include "runtime/jit/images.h"
#include "runtime/runtime.h"
#include "unwind/rule_tables.h"

// The code that one copy gives rules for. It starts at a multiple of this.
#define WINDOW_SIZE (32 * KIB)

struct code_copies;

struct code_copies *code_copies_new(struct images *images);
void code_copies_free(struct code_copies *copies);

// `view` is one for rules that come from the code. A NULL rule if there is none that is certain.
struct cached_rule code_copies_find(struct code_copies *copies, const struct runtime_sample *sample,
                                    uint64_t address, uint64_t view, uid_t user);
// Since when the code around an address is known to be as it is now, if the function from `start`
// to `end` was the same at the sample; or else 0.
uint64_t code_copies_steady_since(struct code_copies *copies, const struct runtime_sample *sample,
                                  uint64_t address, uint64_t start, uint64_t end);
// Comes after each walk. Returns whether that must be done again, with fewer rules.
bool code_copies_review(struct code_copies *copies, const struct runtime_sample *sample);
