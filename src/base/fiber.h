// A function call with a stack of its own, which can be put aside in the middle and taken up again.
// A fiber stays on the thread that first ran it.
#pragma once

#include "base/macros.h"

struct fiber;

// NULL if there is no memory for its stack.
struct fiber *fiber_new(void);
// It must not be suspended.
void fiber_free(struct fiber *fiber);

// Both return true once `run` has returned, and false if it was suspended. The fiber can then run
// another function.
bool fiber_run(struct fiber *fiber, void (*run)(void *argument), void *argument);
bool fiber_resume(struct fiber *fiber);
// Called on the fiber.
void fiber_suspend(struct fiber *fiber);
