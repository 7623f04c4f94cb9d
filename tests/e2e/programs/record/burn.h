// Uses a known amount of CPU time, however busy the host is.
#pragma once

#include <stdlib.h>
#include <string.h>
#include <time.h>

// Keeps a function whole, out of line, under its own name and out of tail position.
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline __attribute__((always_inline)) long long now_us(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000LL + time.tv_nsec / 1000;
}

#define FOR_CPU_MS(ms)                                                                             \
    for (long long end = now_us(CLOCK_THREAD_CPUTIME_ID) + 1000LL * (ms);                          \
         now_us(CLOCK_THREAD_CPUTIME_ID) < end;)

#define BURN(ms)                                                                                   \
    FOR_CPU_MS(ms)                                                                                 \
    for (int turn = 0; turn < 100000; turn++)                                                      \
    __asm__ volatile("")
