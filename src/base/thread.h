// Threads and locks.
#pragma once

#include <pthread.h>

#include "base/error.h"

// Starts a thread with all signals blocked, so that they reach the main thread alone.
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                 struct error *error);
// Waits until the condition is signalled (true) or a monotonic deadline passes (false).
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);

DEFINE_CLEANUP(pthread_mutex_t *, pthread_mutex_unlock)
// Holds the mutex until the end of the block.
#define LOCK_SCOPE(mutex) LOCK_SCOPE_AT(mutex, __LINE__)
#define LOCK_SCOPE_AT(mutex, line) LOCK_SCOPE_AS(mutex, line)
#define LOCK_SCOPE_AS(mutex, line)                                                                 \
    UNUSED CLEANUP(pthread_mutex_unlockp)                                                          \
    pthread_mutex_t *held_##line = (pthread_mutex_lock(mutex), (mutex))
