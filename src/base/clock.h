// Time is a uint64_t of nanoseconds throughout.
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND 1000ULL
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static inline uint64_t clock_from_timespec(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec clock_to_timespec(uint64_t time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_from_timespec(now);
}

// The clock of samples and of sideband records.
static inline uint64_t clock_monotonic(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline uint64_t clock_realtime(void)
{
    return clock_read(CLOCK_REALTIME);
}

// The CPU time that this thread has used.
static inline uint64_t clock_thread_cpu(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

// The same since an earlier reading, which it renews.
static inline uint64_t clock_thread_lap(uint64_t *reading)
{
    uint64_t before = *reading;
    *reading = clock_thread_cpu();
    return *reading - before;
}

// The time between the kernel's ticks, a jiffy.
static inline uint64_t clock_tick(void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return clock_from_timespec(resolution);
}

// A timeout for poll() that ends at a monotonic deadline, or within the hour.
static inline int clock_poll_timeout(uint64_t deadline)
{
    uint64_t now = clock_monotonic();
    uint64_t left = deadline > now ? deadline - now : 0;
    return (int)(((left < HOUR ? left : HOUR) + MILLISECOND - 1) / MILLISECOND);
}
