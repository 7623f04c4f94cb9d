// Runs functions on other threads, for calls that can hang in a file system or on another process's
// lock. Nothing here waits: results come back through an inbox, whose thread the runner belongs to.
#pragma once

#include "base/inbox.h"
#include "base/macros.h"

struct errand_runner;

struct errand {
    void (*run)(void *data);
    // Frees the data of an errand that failed, on any thread and perhaps long after `done`.
    void (*discard)(void *data);
    void *data; // on the heap, and pointing at nothing that the caller may free
    // Runs when the letter is opened, and takes the data. That is NULL if the errand failed.
    void (*done)(void *context, void *data);
    void *context;
    uint64_t resource; // what could hang
    // For whom it is run. No account can take all the threads, or all of a resource's.
    uint64_t account;
    // One of the account's. While its errand is stuck, its others for that resource fail at once.
    uint64_t member;
    uint64_t timeout; // from when it starts to run
};

struct errand_runner *errand_runner_new(struct inbox *inbox);
// Fails the errands that have not ended, and all later ones. Their letters are still to be opened.
void errand_runner_close(struct errand_runner *runner);
bool errand_runner_is_closed(const struct errand_runner *runner);
// Closes it too.
void errand_runner_free(struct errand_runner *runner);

// Returns the ticket of the letter, which always comes.
uint64_t errand_start(struct errand_runner *runner, const struct errand *errand);
// Gives up on errands that are overdue, and adds a thread if others wait behind slow ones. Returns
// the monotonic time at which to call this again, or UINT64_MAX.
uint64_t errand_runner_tend(struct errand_runner *runner);
// What its threads have used.
uint64_t errand_runner_cpu_time(const struct errand_runner *runner);
