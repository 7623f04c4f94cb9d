// Samples that wait for something: each a copy, with the mappings of its moment. A process's
// samples form a lane and leave it in order. Lanes that can go on take turns. It belongs to one
// thread.
#pragma once

#include <sys/queue.h>

#include "process/process.h"
#include "sample/event.h"

struct holder;
struct open_sample;
struct walk;

// What takes the notes about a sample until that is in a batch. Either may be NULL.
struct expectation {
    struct open_sample *open;
    struct holder *holder;
};

struct parked {
    struct parked *next;
    struct sample sample;
    struct address_space *space;
    bool lacks_mappings; // the process had not been read from /proc
    uint64_t moved_at;   // the process's, as it was then
    uint64_t parked_at;
    struct expectation expected; // the caller's
    size_t size, space_size;     // what it is charged
};

struct lane {
    struct process *process; // held
    struct parked *first, *last;
    size_t memory;
    struct walk *walk; // the caller's: of the first sample, if that is suspended

    TAILQ_ENTRY(lane) link;
    struct lane_queue *queue;
};

struct parking;

// The samples may take up `budget` bytes before parking_relieve() acts.
struct parking *parking_new(size_t budget);
// It must be empty.
void parking_free(struct parking *parking);

// NULL if the process has no parked samples.
struct lane *parking_lane_of(const struct parking *parking, const struct process *process);
// Copies a sample to the end of its process's lane. A new lane is ready.
struct lane *parking_add(struct parking *parking, struct process *process,
                         const struct sample *sample, uint64_t now);
// Frees the lane's first sample, and with the last one the lane. Returns whether the lane is still
// there.
bool parking_remove(struct parking *parking, struct lane *lane);
// Takes the reference.
void parking_set_space(struct parking *parking, struct lane *lane, struct parked *parked,
                       struct address_space *space);

// The lane whose turn it is, or NULL. The caller then empties it, or calls parking_wait().
struct lane *parking_next(struct parking *parking);
// It becomes ready when the ticket is announced; with 0, after those that are ready now.
void parking_wait(struct parking *parking, struct lane *lane, uint64_t ticket);
void parking_announce(struct parking *parking, uint64_t ticket);
bool parking_has_ready(const struct parking *parking);

// Must call parking_remove(), and return what that does.
typedef bool parking_remover(void *context, struct lane *lane);
// Past the budget, has the oldest samples of the largest lanes removed.
void parking_relieve(struct parking *parking, parking_remover *remove, void *context);
// Has the samples removed that were parked before a time.
void parking_expire(struct parking *parking, uint64_t before, parking_remover *remove,
                    void *context);

size_t parking_count(const struct parking *parking);
size_t parking_memory(const struct parking *parking);
bool parking_is_half_full(const struct parking *parking);
// When the oldest sample was taken, or UINT64_MAX.
uint64_t parking_oldest(const struct parking *parking);
