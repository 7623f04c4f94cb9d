// Brings a sample's stack bytes into the cache. Most likely another CPU wrote them, and a walk
// would wait for them one frame at a time.
#pragma once

#include "sample/event.h"
#include "unwind/unwinder.h"

// `before` is the last stack of the same thread, or NULL.
void stack_warm(const struct sample *sample, const struct user_stack *before);
