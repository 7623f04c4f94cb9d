// Waits thousands of times a second in one place, and now and then for long, under another caller
// with the same stack depth. It prints how many nanoseconds those long waits took in all.
#include <stdio.h>
#include <time.h>

#define KEPT __attribute__((noinline, noclone, no_icf))
#define LONG_WAITS 4

static volatile long sink;

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

KEPT static void wait_for(long nanoseconds)
{
    nanosleep(&(struct timespec){0, nanoseconds}, NULL);
    sink++;
}

KEPT static void wait_briefly(void)
{
    wait_for(1);
    sink++;
}

KEPT static void wait_long(void)
{
    wait_for(200000000);
    sink++;
}

int main(void)
{
    long total = 0;
    for (int i = 0; i < LONG_WAITS; i++) {
        for (int j = 0; j < 1500; j++)
            wait_briefly();
        long start = now();
        wait_long();
        total += now() - start;
    }
    printf("%ld\n", total);
    return 0;
}
