// What the tasks of one process wait in, from poll to poll. A wait becomes one moment when it ends,
// and counts from halfway between the polls around its beginning to halfway between those around
// its end. It belongs to the thread that drains.
#pragma once

#include "recorder/tally.h"
#include "recorder/task_store.h"
#include "recorder/tenures.h"
#include "runtime/task_reader.h"

struct task_wait {
    uint64_t address; // 0 if the slot has no task
    uint64_t since;
    uint32_t stack; // NO_TASK_STACK if it does not wait
    uint32_t name;
    uint32_t state; // enum wait_state
    uint32_t labels_size;
    char *labels; // the bytes of struct own_labels, or NULL
};

struct task_waits {
    // The owner's part. What it points at outlives the waits.
    struct task_store *store;
    struct tally *tally;
    struct batch_thread thread;
    struct mapping *code; // for REGION_OF_PROGRAM; may be NULL
    uint64_t met_at;      // what the first poll finds counts from here

    struct u64map stacks; // by a reader's keys: 1 + their ids
    VEC(struct task_wait) slots;
    struct tenures tenures;
    size_t name_count;
    uint64_t poll_began, poll_ended; // of the last
};

// Those that have not ended are lost.
void task_waits_free(struct task_waits *waits);

// Each key of a poll must have its stack before that is applied.
void task_waits_learn(struct task_waits *waits, uint64_t key, uint32_t stack);
// A forked child has copies of its parent's tasks, which wait for nothing. For its first poll,
// `parent` has those; else it is NULL.
void task_waits_apply(struct task_waits *waits, const struct task_poll *poll,
                      const struct task_waits *parent);
void task_waits_end(struct task_waits *waits, uint64_t time);

// As tenures_find().
const struct tenure *task_waits_identify(const struct task_waits *waits, uint64_t address,
                                         uint64_t first, uint64_t last);
