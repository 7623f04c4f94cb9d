// Decides whose question a free worker takes next, so that one who is slow or greedy holds up only
// itself. It reads no clock and takes no lock.
#pragma once

#include "base/u64map.h"
#include "base/vec.h"

// Two for one account's queue, one for a second that is stuck, and one for everybody else.
#define FAIR_QUEUE_WORKERS 4

// A member of whatever waits. It stays its owner's.
struct turn {
    uint64_t account;
    uint64_t file; // one worker at a time reads it, so that it can hang only one
    uint64_t queued_at, started_at;
    struct turn *next;
};

// A zeroed one is empty.
struct fair_queue {
    struct u64map accounts;
    VEC(struct queue_account *) waiting;
    VEC(struct turn *) running;
    size_t next_sweep;
};

void fair_queue_free(struct fair_queue *queue);

void fair_queue_add(struct fair_queue *queue, struct turn *turn, uint64_t now);
// The turn to start, or NULL if none may. Of all that may, the first was queued at `*oldest`.
struct turn *fair_queue_next(const struct fair_queue *queue, uint64_t now, uint64_t *oldest);
void fair_queue_start(struct fair_queue *queue, struct turn *turn, uint64_t now);
void fair_queue_finish(struct fair_queue *queue, struct turn *turn, uint64_t now);
// Takes out a waiting turn of this file, or of any if `file` is 0. NULL if there is none.
struct turn *fair_queue_withdraw(struct fair_queue *queue, uint64_t file);
// The same for an account.
struct turn *fair_queue_withdraw_account(struct fair_queue *queue, uint64_t account);
