// Learns how much of its fibers' stacks a process uses, so that BPF copies that and little more.
#pragma once

#include "unwind/unwinder.h"

// Of one process. A zeroed one has seen nothing. Sizes are in chunks.
struct window_notes {
    uint16_t chunks;  // what BPF was last told, or 0
    uint16_t deepest; // that a walk has climbed in this round
    uint16_t walks;   // in this round
    bool was_cut;     // in this round, so the window has grown
    bool is_futile;   // even the widest window was too small in this round
};

// For a sample with SAMPLE_HAS_WINDOW. Returns the window to tell BPF of, or 0 if it has that.
size_t stack_window_learn(struct window_notes *notes, const struct sample_record *record,
                          const struct user_stack *stack);
