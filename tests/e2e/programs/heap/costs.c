// Usage: costs ROUNDS SIZE. Prints the CPU time of a malloc() and free() in each round, in
// nanoseconds. A SIZE of 0 replaces one of 4,096 live objects at random, with sizes up to 256
// bytes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define TURNS 500000
#define LIVE_COUNT 4096

static void *volatile live[LIVE_COUNT];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

__attribute__((noipa)) static void repeat_one_size(size_t size)
{
    for (int i = 0; i < TURNS; i++)
        free(live[0] = malloc(size));
}

__attribute__((noipa)) static void replace_at_random(void)
{
    static uint64_t dice;
    for (int i = 0; i < TURNS; i++) {
        dice = dice * 6364136223846793005 + 1442695040888963407;
        free(live[dice >> 52]);
        live[dice >> 52] = malloc(1 + (dice >> 40) % 256);
    }
}

int main(int count, char **arguments)
{
    long size = atol(arguments[2]);
    for (long rounds = atol(arguments[1]); rounds > 0; rounds--) {
        double start = now();
        size ? repeat_one_size(size) : replace_at_random();
        printf("%.3f\n", (now() - start) / TURNS);
    }
    return 0;
}
