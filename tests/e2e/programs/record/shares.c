// Divides CPU time between functions in known shares. Usage: shares PATTERN MILLISECONDS
// [PERIOD_NS]
#include <stdio.h>

#include "burn.h"

FRAME static void sixty(int unit)
{
    BURN(6 * unit);
}

FRAME static void thirty(int unit)
{
    BURN(3 * unit);
}

FRAME static void ten(int unit)
{
    BURN(unit);
}

static inline __attribute__((always_inline)) long long phase_now(long long period_ns)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (time.tv_sec * 1000000000LL + time.tv_nsec) % period_ns;
}

FRAME static void first_half(long long period_ns)
{
    while (phase_now(period_ns) < period_ns / 2)
        continue;
}

FRAME static void second_half(long long period_ns)
{
    while (phase_now(period_ns) >= period_ns / 2)
        continue;
}

// Returns the first half's share of the CPU time. On a busy host it is under a half, as a task
// tends to be preempted where a period begins.
static double repeat_halves(int milliseconds, long long period_ns)
{
    long long in_first = 0;
    FOR_CPU_MS(milliseconds)
    {
        long long start = now_us(CLOCK_THREAD_CPUTIME_ID);
        first_half(period_ns);
        in_first += now_us(CLOCK_THREAD_CPUTIME_ID) - start;
        second_half(period_ns);
    }
    return (double)in_first / (1000.0 * milliseconds);
}

static void branch(unsigned path, int left);

FRAME static void go_left(unsigned path, int left)
{
    branch(path, left);
}

FRAME static void go_right(unsigned path, int left)
{
    branch(path, left);
    __asm__ volatile("nop");
}

FRAME static void branch(unsigned path, int left)
{
    if (left)
        (path & 1 ? go_left : go_right)(path >> 1, left - 1);
    for (int turn = 0; !left && turn < 20000; turn++)
        __asm__ volatile("");
}

static void wander(int left);

FRAME static void wander_left(int left)
{
    wander(left);
}

FRAME static void wander_right(int left)
{
    wander(left);
    __asm__ volatile("nop");
}

// A deep stack that is never the same twice.
FRAME static void wander(int left)
{
    if (left)
        (rand() & 1 ? wander_left : wander_right)(left - 1);
    for (int turn = 0; !left && turn < 500000; turn++)
        __asm__ volatile("");
}

FRAME int main(int argc, char **argv)
{
    int milliseconds = atoi(argv[2]);
    if (strcmp(argv[1], "split") == 0) {
        sixty(milliseconds / 10);
        thirty(milliseconds / 10);
        ten(milliseconds / 10);
    } else if (strcmp(argv[1], "periodic") == 0) {
        printf("%f\n", repeat_halves(milliseconds, atoll(argv[argc - 1])));
    } else if (strcmp(argv[1], "wander") == 0) {
        FOR_CPU_MS(milliseconds)
        wander(1900);
    } else {
        FOR_CPU_MS(milliseconds)
        branch(rand(), 30);
    }
    return 0;
}
