#include "base/errand.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/vec.h"

// A stuck errand is a thread that the kernel holds, so there are only so many.
#define MAX_COURIERS 64
#define COURIERS_PER_ACCOUNT 16
#define COURIERS_PER_RESOURCE 8
// Of those, so that one account's slow processes cannot keep a file system from all the others.
#define COURIERS_PER_SHARE 4
// An errand takes tens of microseconds, so one thread serves until another has waited this long.
#define PATIENCE (20 * MILLISECOND)
#define IDLE_LIFE (10 * SECOND)

struct job {
    struct letter letter;
    struct errand errand;
    uint64_t queued_at;
    TAILQ_ENTRY(job) queue;
};

// A thread that runs errands.
struct courier {
    struct errand_runner *runner;
    bool is_busy;
    struct job *job; // NULL while it is busy means that it is stuck, and was given up
    uint64_t resource, account, member, deadline;
};

// The last of its owner and its couriers to leave frees it.
struct errand_runner {
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct inbox *inbox; // NULL once the owner has left
    bool is_closed;
    TAILQ_HEAD(, job) queue;
    VEC(struct courier *) couriers;
    uint64_t hired_at;
    _Atomic uint64_t cpu_time;
};

enum prospect {
    MAY_RUN,
    MUST_WAIT,
    HOPELESS
};

static enum prospect prospect_of(const struct errand_runner *runner, const struct errand *errand)
{
    // Each counts those that are busy, and those that are stuck.
    size_t on_resource[2] = {0}, for_account[2] = {0}, in_share[2] = {0}, stuck = 0;
    VEC_FOREACH (each, &runner->couriers) {
        const struct courier *courier = *each;
        if (!courier->is_busy)
            continue;
        bool is_stuck = !courier->job, same_resource = courier->resource == errand->resource,
             same_account = courier->account == errand->account;
        if (is_stuck && same_resource && same_account && courier->member == errand->member)
            return HOPELESS;
        on_resource[0] += same_resource;
        on_resource[1] += same_resource && is_stuck;
        for_account[0] += same_account;
        for_account[1] += same_account && is_stuck;
        in_share[0] += same_resource && same_account;
        in_share[1] += same_resource && same_account && is_stuck;
        stuck += is_stuck;
    }
    if (on_resource[1] >= COURIERS_PER_RESOURCE || for_account[1] >= COURIERS_PER_ACCOUNT ||
        in_share[1] >= COURIERS_PER_SHARE || stuck >= MAX_COURIERS)
        return HOPELESS;
    bool has_room = on_resource[0] < COURIERS_PER_RESOURCE &&
                    for_account[0] < COURIERS_PER_ACCOUNT && in_share[0] < COURIERS_PER_SHARE;
    return has_room ? MAY_RUN : MUST_WAIT;
}

static void open_letter(struct letter *letter)
{
    struct job *job = (struct job *)letter;
    job->errand.done(job->errand.context, job->errand.data);
    free(job);
}

static void fail_queued(struct errand_runner *runner, struct job *job)
{
    TAILQ_REMOVE(&runner->queue, job, queue);
    job->errand.discard(TAKE_PTR(job->errand.data));
    inbox_post(runner->inbox, &job->letter);
}

static void give_up(struct errand_runner *runner, struct courier *courier)
{
    courier->job->errand.data = NULL;
    inbox_post(runner->inbox, &TAKE_PTR(courier->job)->letter);
}

static struct job *next_job(const struct errand_runner *runner)
{
    struct job *job;
    TAILQ_FOREACH (job, &runner->queue, queue) {
        if (prospect_of(runner, &job->errand) == MAY_RUN)
            return job;
    }
    return NULL;
}

// Called, and returns, with the mutex held.
static void carry_out(struct courier *courier, struct job *job)
{
    struct errand_runner *runner = courier->runner;
    struct errand errand = job->errand;
    TAILQ_REMOVE(&runner->queue, job, queue);
    *courier = (struct courier){.runner = runner,
                                .is_busy = true,
                                .job = job,
                                .resource = errand.resource,
                                .account = errand.account,
                                .member = errand.member,
                                .deadline = clock_monotonic() + errand.timeout};
    pthread_mutex_unlock(&runner->mutex);
    errand.run(errand.data);
    pthread_mutex_lock(&runner->mutex);
    if (courier->job) {
        inbox_post(runner->inbox, &TAKE_PTR(courier->job)->letter);
    } else {
        // Closing a file can hang too.
        pthread_mutex_unlock(&runner->mutex);
        errand.discard(errand.data);
        pthread_mutex_lock(&runner->mutex);
    }
    courier->is_busy = false;
}

static void unlock_and_leave(struct errand_runner *runner)
{
    bool is_last = !runner->inbox && !runner->couriers.count;
    pthread_mutex_unlock(&runner->mutex);
    if (is_last) {
        vec_free(&runner->couriers);
        free(runner);
    }
}

static void *serve(void *argument)
{
    struct courier *courier = argument;
    struct errand_runner *runner = courier->runner;
    pthread_mutex_lock(&runner->mutex);
    uint64_t cpu_reading = 0;
    for (bool is_needed = true; runner->inbox;) {
        struct job *job = next_job(runner);
        if (job) {
            carry_out(courier, job);
            runner->cpu_time += clock_thread_lap(&cpu_reading);
            is_needed = true;
        } else if (runner->couriers.count == 1) {
            pthread_cond_wait(&runner->has_work, &runner->mutex);
        } else if (is_needed) {
            is_needed = condition_wait_until(&runner->has_work, &runner->mutex,
                                             clock_monotonic() + IDLE_LIFE);
        } else {
            break;
        }
    }
    size_t index = 0;
    while (runner->couriers.items[index] != courier)
        index++;
    vec_splice(&runner->couriers, index, 1, NULL, 0);
    free(courier);
    unlock_and_leave(runner);
    return NULL;
}

static bool hire(struct errand_runner *runner, uint64_t now)
{
    struct courier *courier = NEW(struct courier);
    courier->runner = runner;
    runner->hired_at = now;
    pthread_t thread;
    if (thread_start(&thread, "profd-errand", serve, courier, NULL) < 0) {
        free(courier);
        return false;
    }
    pthread_detach(thread);
    vec_push(&runner->couriers, courier);
    return true;
}

// Sees to it that the queue moves, and returns when to look again.
static uint64_t staff(struct errand_runner *runner, uint64_t now)
{
    size_t idle = 0, working = 0;
    VEC_FOREACH (courier, &runner->couriers) {
        idle += !(*courier)->is_busy;
        working += (*courier)->job != NULL;
    }
    struct job *job = idle ? NULL : next_job(runner);
    if (!job || runner->couriers.count == MAX_COURIERS)
        return now + PATIENCE;
    uint64_t due = MAX(job->queued_at, runner->hired_at) + PATIENCE;
    if (working && now < due)
        return due;
    if (!hire(runner, now) && !working)
        fail_queued(runner, job);
    return now + PATIENCE;
}

struct errand_runner *errand_runner_new(struct inbox *inbox)
{
    struct errand_runner *runner = NEW(struct errand_runner);
    *runner = (struct errand_runner){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .has_work = PTHREAD_COND_INITIALIZER,
                                     .inbox = inbox,
                                     .queue = TAILQ_HEAD_INITIALIZER(runner->queue)};
    return runner;
}

void errand_runner_close(struct errand_runner *runner)
{
    LOCK_SCOPE(&runner->mutex);
    runner->is_closed = true;
    while (!TAILQ_EMPTY(&runner->queue))
        fail_queued(runner, TAILQ_FIRST(&runner->queue));
    VEC_FOREACH (courier, &runner->couriers) {
        if ((*courier)->job)
            give_up(runner, *courier);
    }
}

bool errand_runner_is_closed(const struct errand_runner *runner)
{
    return runner->is_closed;
}

void errand_runner_free(struct errand_runner *runner)
{
    if (!runner)
        return;
    errand_runner_close(runner);
    pthread_mutex_lock(&runner->mutex);
    runner->inbox = NULL;
    pthread_cond_broadcast(&runner->has_work);
    unlock_and_leave(runner);
}

uint64_t errand_start(struct errand_runner *runner, const struct errand *errand)
{
    uint64_t ticket = inbox_ticket(runner->inbox), now = clock_monotonic();
    struct job *job = NEW(struct job);
    *job = (struct job){
        .letter = {.ticket = ticket, .open = open_letter}, .errand = *errand, .queued_at = now};
    pthread_mutex_lock(&runner->mutex);
    bool is_first = TAILQ_EMPTY(&runner->queue);
    TAILQ_INSERT_TAIL(&runner->queue, job, queue);
    if (runner->is_closed || prospect_of(runner, errand) == HOPELESS)
        fail_queued(runner, job);
    else if (is_first)
        staff(runner, now);
    pthread_mutex_unlock(&runner->mutex);
    pthread_cond_signal(&runner->has_work);
    return ticket;
}

uint64_t errand_runner_tend(struct errand_runner *runner)
{
    LOCK_SCOPE(&runner->mutex);
    uint64_t now = clock_monotonic(), next = UINT64_MAX;
    bool gave_up = false;
    VEC_FOREACH (each, &runner->couriers) {
        struct courier *courier = *each;
        if (courier->job && courier->deadline <= now) {
            give_up(runner, courier);
            gave_up = true;
        } else if (courier->job) {
            next = MIN(next, courier->deadline);
        }
    }
    for (struct job *job = TAILQ_FIRST(&runner->queue), *later; gave_up && job; job = later) {
        later = TAILQ_NEXT(job, queue);
        if (prospect_of(runner, &job->errand) == HOPELESS)
            fail_queued(runner, job);
    }
    if (TAILQ_EMPTY(&runner->queue))
        return next;
    pthread_cond_signal(&runner->has_work);
    uint64_t next_staffing = staff(runner, now);
    return MIN(next, next_staffing);
}

uint64_t errand_runner_cpu_time(const struct errand_runner *runner)
{
    return runner->cpu_time;
}
