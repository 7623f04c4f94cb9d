// Polls the asyncio tasks of a CPython process. A task's stack goes on with the frames of the task
// that awaits it, which then has no wait of its own.
#pragma once

#include "runtime/frames.h"
#include "runtime/python/objects.h"
#include "runtime/task_reader.h"

struct task_reader *asyncio_reader_new(pid_t pid, const struct python_process *process);

// The table of the locations below.
const struct frame_table *asyncio_reader_frames(const struct task_reader *reader);
// Returns the location of the innermost frame of a stack, and leaves the key of the rest, or 0.
uint32_t asyncio_reader_pop(const struct task_reader *reader, uint64_t *key);
