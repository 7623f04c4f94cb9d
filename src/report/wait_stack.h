// Reads the stack of one thread: where the program's part of it ends, and what it waits for.
#pragma once

#include "report/wait_frames.h"

struct wait_reading {
    // The position of the last frame worth showing: the call that the program made in order to
    // wait or to wake, such as pthread_mutex_lock. Those before it are how that call works.
    uint32_t call;
    enum wait_reason reason;
    enum wait_idleness idleness; // as far as the stack alone tells
};

// The frames are leaf first. A task is a parked goroutine or coroutine.
struct wait_reading wait_read_stack(const struct wait_frame *frames, size_t count, bool is_task);
