// What the readers of goroutines and of asyncio tasks have in common. A reader is the data of an
// errand, which polls one process and says what has changed since the last poll. Between errands it
// belongs to the thread that drains. The process runs on meanwhile, and any user controls it.
#pragma once

#include "base/intern.h"
#include "runtime/remote.h"

enum task_state {
    TASK_ABSENT,
    // Its time is counted elsewhere, if at all: it runs, it awaits another task, or it would not
    // hold still.
    TASK_BUSY,
    TASK_SLEEPING,
    TASK_RUNNABLE,
};

struct task_change {
    uint32_t slot; // small, and used again by later tasks
    uint8_t state;
    bool is_new;              // it is another task, or others await it
    uint32_t name, labels;    // in `texts`; the first if it is new, and the second or INTERN_NONE
    uint64_t address;         // by which a sample knows it: its `g`, or its outermost frame
    uint64_t stack, awaiters; // keys that the kind of reader explains; 0 for none
};

enum poll_outcome {
    POLL_DONE,
    POLL_IDLE,    // the process has not run since the last one, so it was not read
    POLL_NOT_YET, // the process has no tasks, but may come to
    POLL_GONE,    // or not to be read by profd
    POLL_MOVED,   // to another cgroup, so it was not read
};

struct task_poll {
    enum poll_outcome outcome;
    bool has_new_keys; // those of earlier polls mean nothing any more
    VEC(struct task_change) changes;
    struct intern texts;   // names, and the bytes of struct own_labels
    uint64_t seen, torn;   // of the tasks that are not on a thread
    uint64_t left_out;     // for a limit
    uint64_t began, ended; // monotonic
    uint64_t cpu_time;
};

struct task_reader {
    enum poll_outcome (*read)(struct task_reader *reader);
    void (*free)(struct task_reader *reader);
    struct remote remote;
    size_t max_tasks;     // the caller's, for the next poll
    uint64_t cgroup_id;   // the caller's too: the process is read only while there; 0 for anywhere
    uint64_t cgroup_path; // a hash
    size_t slot_count;
    bool is_dear;
    uint64_t used_cpu_time; // by the process, before it was last read; 0 if unknown
    struct task_poll poll;
};

// The `run` and `discard` of its errand. The second accepts NULL.
void task_reader_poll(void *data);
void task_reader_free(void *data);
