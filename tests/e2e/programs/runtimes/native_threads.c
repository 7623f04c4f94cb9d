// Preloaded into an interpreter, it starts threads that run none of its code: $SLEEPERS that sleep,
// or else one that spins on a stack which is too large to be copied.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define FRAME_SIZE 16384
#define DEPTH 100

__attribute__((noipa)) static void native_spin(int depth)
{
    volatile char room[FRAME_SIZE];
    room[0] = 1;
    if (depth)
        native_spin(depth - 1);
    while (room[0])
        continue;
}

static void *spin(void *unused)
{
    native_spin(DEPTH);
    return unused;
}

static void *native_sleep(void *unused)
{
    for (;;)
        pause();
    return unused;
}

__attribute__((constructor)) static void start_threads(void)
{
    const char *sleepers = getenv("SLEEPERS");
    pthread_t thread;
    if (!sleepers)
        pthread_create(&thread, NULL, spin, NULL);
    for (long left = sleepers ? strtol(sleepers, NULL, 10) : 0; left > 0; left--)
        pthread_create(&thread, NULL, native_sleep, NULL);
}
