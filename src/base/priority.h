// The scheduling priority of the calling thread, which the threads and processes that it starts
// afterwards inherit.
#pragma once

#include "base/macros.h"

// Takes the priority that lets profd keep up on a host whose CPUs are all busy, if that is allowed
// and nobody has chosen another.
void priority_raise(void);

// Returns the niceness to restore, or 0 if it stays as it is.
int priority_set_aside(void);
void priority_restore(const int *niceness);

// For long work that can wait: normal priority until the end of the block.
#define UNHURRIED_SCOPE                                                                            \
    UNUSED CLEANUP(priority_restore)                                                               \
    int niceness_ = priority_set_aside()
