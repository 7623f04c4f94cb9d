// The loops of a compiled method. A safepoint poll stands at the jump back in the bytecodes, so all
// code of its loop belongs to the poll's method, or to what that has inlined.
#pragma once

#include "base/vec.h"
#include "code/effects.h"

// Instructions that follow each other in one loop. They count from the program's first byte.
struct loop_part {
    uint32_t start, end;
    uint32_t loop; // the innermost one with a poll of its own, as the offset of its head; or 0
    uint32_t trap; // without one: where the last check before this part leads if it fails; or 0
    bool starts_with_poll;
};

typedef VEC(struct loop_part) loop_part_list;

// Adds the parts in order, or none if the code is too intricate. The program's address must be 0.
void loops_find(loop_part_list *parts, const struct program *program, uint32_t entry,
                const uint32_t *polls, size_t poll_count);
