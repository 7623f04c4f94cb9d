// An idle pool, a lock that is fought over, and two threads in a deadlock.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define APART static __attribute__((noinline))
#define POOL_SIZE 32

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t accounts[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_cond_t has_jobs = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold_one;
static int jobs;

APART void next_job(void)
{
    pthread_mutex_lock(&queue);
    while (!jobs)
        pthread_cond_wait(&has_jobs, &queue);
    jobs--;
    pthread_mutex_unlock(&queue);
}

APART void want_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

APART void hold_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&queue);
    jobs = 1;
    pthread_cond_signal(&has_jobs);
    pthread_mutex_unlock(&queue);
    usleep(50000);
    pthread_mutex_unlock(&lock);
}

static void *serve(void *unused)
{
    for (;;) {
        next_job();
        want_lock();
    }
    return unused;
}

static void *transfer(void *first)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&accounts[first == accounts]);
    return NULL;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&both_hold_one, NULL, 3);
    for (int i = 0; i < POOL_SIZE; i++)
        pthread_create(&thread, NULL, serve, NULL);
    for (int i = 0; i < 2; i++)
        pthread_create(&thread, NULL, transfer, &accounts[i]);
    pthread_barrier_wait(&both_hold_one);
    puts("ready");
    fflush(stdout);
    for (;;) {
        hold_lock();
        usleep(10000);
    }
}
