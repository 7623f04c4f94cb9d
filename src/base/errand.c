#include "base/errand.h"

#include <sched.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/vec.h"

// Each is a thread that the kernel holds. Past this, errands fail until one comes back.
#define MAX_STUCK 64

// A thread and its mailbox. The last of the thread and the runner to let go frees it.
struct courier {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    int cpu; // that it is bound to, or -1
    struct errand errand;
    bool is_busy, is_abandoned, is_dismissed;
    _Atomic int holders;
};

struct errand_runner {
    struct courier *ready;
    VEC(struct courier *) stuck;
};

static void let_go(struct courier *courier)
{
    if (--courier->holders == 0)
        free(courier);
}

static void *serve(void *argument)
{
    struct courier *courier = argument;
    for (bool goes_on = true; goes_on;) {
        pthread_mutex_lock(&courier->mutex);
        while (!courier->is_busy && !courier->is_dismissed)
            pthread_cond_wait(&courier->changed, &courier->mutex);
        goes_on = courier->is_busy;
        pthread_mutex_unlock(&courier->mutex);
        if (!goes_on)
            break;

        courier->errand.run(courier->errand.data);
        pthread_mutex_lock(&courier->mutex);
        courier->is_busy = false;
        goes_on = !courier->is_abandoned;
        pthread_mutex_unlock(&courier->mutex);
        pthread_cond_broadcast(&courier->changed);
        if (!goes_on)
            courier->errand.discard(courier->errand.data);
    }
    let_go(courier);
    return NULL;
}

static struct courier *hire(void)
{
    struct courier *courier = NEW(struct courier);
    *courier = (struct courier){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .cpu = -1,
                                .holders = 2};
    if (thread_start(&courier->thread, "profd-errand", serve, courier, NULL) < 0) {
        free(courier);
        return NULL;
    }
    pthread_detach(courier->thread);
    return courier;
}

struct errand_runner *errand_runner_new(void)
{
    return NEW(struct errand_runner);
}

void errand_runner_free(struct errand_runner *runner)
{
    if (runner->ready) {
        pthread_mutex_lock(&runner->ready->mutex);
        runner->ready->is_dismissed = true;
        pthread_mutex_unlock(&runner->ready->mutex);
        pthread_cond_broadcast(&runner->ready->changed);
        let_go(runner->ready);
    }
    VEC_FOREACH (courier, &runner->stuck)
        let_go(*courier);
    vec_free(&runner->stuck);
    free(runner);
}

static bool is_blocked(struct errand_runner *runner, uint64_t resource)
{
    bool blocked = false;
    for (size_t i = runner->stuck.count; i-- > 0;) {
        struct courier *courier = runner->stuck.items[i];
        if (courier->holders > 1) {
            blocked |= courier->errand.resource == resource;
        } else {
            let_go(courier);
            vec_splice(&runner->stuck, i, 1, NULL, 0);
        }
    }
    return blocked || runner->stuck.count >= MAX_STUCK;
}

// The caller is about to wait, so its CPU is free, while another would have to be interrupted.
static void bring_here(struct courier *courier)
{
    int cpu = sched_getcpu();
    if (cpu == courier->cpu || cpu < 0 || cpu >= CPU_SETSIZE)
        return;
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(cpu, &here);
    pthread_setaffinity_np(courier->thread, sizeof(here), &here);
    courier->cpu = cpu;
}

bool errand_run(struct errand_runner *runner, const struct errand *errand)
{
    if (!runner->ready)
        runner->ready = hire();
    struct courier *courier = runner->ready;
    if (!courier || is_blocked(runner, errand->resource)) {
        errand->discard(errand->data);
        return false;
    }
    bring_here(courier);
    uint64_t deadline = clock_monotonic() + errand->timeout;
    pthread_mutex_lock(&courier->mutex);
    courier->errand = *errand;
    courier->is_busy = true;
    pthread_mutex_unlock(&courier->mutex);
    pthread_cond_broadcast(&courier->changed);

    LOCK_SCOPE(&courier->mutex);
    while (courier->is_busy && condition_wait_until(&courier->changed, &courier->mutex, deadline))
        continue;
    if (courier->is_busy) {
        courier->is_abandoned = true;
        vec_push(&runner->stuck, TAKE_PTR(runner->ready));
    }
    return !courier->is_busy;
}
