// Reads one asyncio task: its name, its chain of coroutines, and whom its end will wake. All words
// that the result rests on become witnesses of `objects.memory`.
#pragma once

#include "runtime/frames.h"
#include "runtime/python/objects.h"
#include "runtime/task_reader.h"

#define MAX_TASK_NAME 64
// As deep as Python lets calls go by default.
#define MAX_COROUTINES 1000
// Those of gather(), wait() and their like, which may be nested.
#define MAX_HERALDS 6

struct task_walker {
    struct python_objects objects;
    uint64_t waiter_at; // in a task; its coroutine and its name follow
    struct frame_table frames;
    struct u64map described; // by code and instruction; a code object may go, so for one poll only
};

// What stays the same while a task runs and waits.
struct task_identity {
    uint64_t root_frame;
    uint64_t heralds[MAX_HERALDS]; // other futures that its end completes; the rest are 0
    uint64_t name_hash;
};

struct walked_task {
    enum task_state state;
    struct task_identity identity;
    size_t identity_witnesses; // they come first
    char name[2 * MAX_TASK_NAME + 1];

    // If it is suspended.
    uint64_t waiter; // the future that it sleeps on
    bool is_sound;
    size_t depth;
    uint32_t frames[MAX_COROUTINES]; // outermost first
};

void task_walk(struct task_walker *walker, uint64_t task, struct walked_task *out);
