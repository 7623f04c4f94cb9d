// Works, sleeps, waits for a lock and works again, for argv[1] milliseconds each. It prints when
// each phase began, and when the last ended, in nanoseconds since the epoch.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEPT __attribute__((noinline, noclone, no_icf))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t taken;
static long long phase_length;
static volatile unsigned long sink;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(void)
{
    for (long long end = now() + phase_length; now() < end;) {
        for (int i = 0; i < 10000; i++)
            sink++;
    }
}

static void sleep_for(long long length)
{
    nanosleep(&(struct timespec){length / 1000000000, length % 1000000000}, NULL);
    sink++;
}

KEPT static void first_work(void)
{
    spin();
}

KEPT static void take_nap(void)
{
    sleep_for(phase_length);
    sink++;
}

KEPT static void want_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    sink++;
}

KEPT static void second_work(void)
{
    spin();
}

KEPT static void *hold_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&taken);
    sleep_for(3 * phase_length);
    pthread_mutex_unlock(&lock);
    sink++;
    return unused;
}

int main(int argc, char **argv)
{
    phase_length = (argc > 1 ? atoll(argv[1]) : 1000) * 1000000;
    pthread_t holder;
    pthread_barrier_init(&taken, NULL, 2);
    pthread_create(&holder, NULL, hold_lock, NULL);
    pthread_barrier_wait(&taken);
    void (*const phases[])(void) = {first_work, take_nap, want_lock, second_work};
    long long times[5] = {now()};
    for (int i = 0; i < 4; i++) {
        phases[i]();
        times[i + 1] = now();
    }
    for (int i = 0; i < 5; i++)
        printf("%lld\n", times[i]);
    return pthread_join(holder, NULL);
}
