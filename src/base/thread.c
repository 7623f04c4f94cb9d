#include "base/thread.h"

#include <signal.h>

#include "base/clock.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                 struct error *error)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (code)
        return error_sys(error, code, "cannot start the %s thread", name);
    pthread_setname_np(*thread, name);
    return 0;
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
    struct timespec time = clock_to_timespec(deadline);
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &time) == 0;
}
