// Handles argv[1] requests on each of two threads. One in a hundred waits for a lock that a third
// thread holds. It prints how many nanoseconds each of those took.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone, no_icf))

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER, turn = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_stale, is_locked;
static int requests;
static volatile unsigned long sink;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

KEPT static void *rebuild_cache(void *unused)
{
    while (sem_wait(&is_stale) == 0) {
        pthread_mutex_lock(&cache);
        sem_post(&is_locked);
        usleep(150000);
        pthread_mutex_unlock(&cache);
    }
    return unused;
}

KEPT static void await_cache(void)
{
    sem_post(&is_stale);
    sem_wait(&is_locked);
    pthread_mutex_lock(&cache);
    pthread_mutex_unlock(&cache);
    sink++;
}

KEPT static void query(void)
{
    usleep(500);
    sink++;
}

KEPT static void await_request(void)
{
    usleep(500);
    sink++;
}

KEPT static void handle(int request)
{
    if (request % 100 == 50)
        await_cache();
    else
        query();
    sink++;
}

static void *serve(void *unused)
{
    for (int i = 0; i < requests; i++) {
        await_request();
        if (i % 100 == 50)
            pthread_mutex_lock(&turn);
        long long start = now();
        handle(i);
        if (i % 100 == 50) {
            printf("%lld\n", now() - start);
            pthread_mutex_unlock(&turn);
        }
    }
    return unused;
}

int main(int argc, char **argv)
{
    requests = argc > 1 ? atoi(argv[1]) : 100;
    sem_init(&is_stale, 0, 0);
    sem_init(&is_locked, 0, 0);
    pthread_t rebuilder, second;
    pthread_create(&rebuilder, NULL, rebuild_cache, NULL);
    pthread_create(&second, NULL, serve, NULL);
    serve(NULL);
    return pthread_join(second, NULL);
}
