// Which methods the JIT may have inlined at one place. It records only those that hold a call or a
// safepoint, so the rest are looked for in the bytecodes.
#pragma once

#include "runtime/hotspot/blob.h"

// A copy of all that the search needs of a blob, as that may be freed while it runs.
struct inlining_question {
    uint64_t method;
    VEC(uint64_t) likely;    // innermost first
    VEC(uint64_t) recorded;  // the methods that points lie in, below it
    VEC(uint32_t) bytecodes; // its own that have a point, such as a call that was not inlined
    uint64_t metadata, metadata_size;
};

// Zeroed at first.
void inlining_question_ask(struct inlining_question *question, const struct blob *blob,
                           struct surroundings around);
// Leaves it zeroed.
void inlining_question_free(struct inlining_question *question);
// A string to free: the name of a frame that stands for the method and these candidates, or "" if
// it cannot have inlined any. NULL if the method cannot be read.
char *inlining_question_answer(const struct inlining_question *question,
                               const struct jvm_layout *layout, struct remote *remote);
