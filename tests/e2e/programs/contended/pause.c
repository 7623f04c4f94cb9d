// The main thread waits for an answer for 0.4 s of its 0.8 s. Another waits for work throughout.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone, no_icf))

static sem_t jobs, answers;
static volatile int sink;

KEPT static void *next_job(void *unused)
{
    sem_wait(&jobs);
    return unused;
}

KEPT static void *answer(void *unused)
{
    usleep(400000);
    sem_post(&answers);
    return unused;
}

KEPT static void ask(void)
{
    sem_wait(&answers);
    sink++;
}

int main(void)
{
    pthread_t thread;
    sem_init(&jobs, 0, 0);
    sem_init(&answers, 0, 0);
    pthread_create(&thread, NULL, next_job, NULL);
    pthread_create(&thread, NULL, answer, NULL);
    ask();
    return usleep(400000);
}
