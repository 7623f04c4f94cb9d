// Prints, for each of several rounds, the CPU time in nanoseconds of one page fault with its share
// of munmap(), of one system call, and of some arithmetic that no profiler touches.
// Further arguments name tracepoints, to which it first attaches an empty BPF program.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "empty_program.h"

#define PAGES 2048
#define PAGE 4096
#define CALLS 10000
#define SUMS 500000

static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void fault(void)
{
    volatile char *area =
        mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)area, PAGES * PAGE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        area[i * PAGE] = 1;
    munmap((void *)area, PAGES * PAGE);
}

int main(int count, char **arguments)
{
    static volatile long sums[4];
    for (int i = 2; i < count; i++)
        attach_nothing(arguments[i]);
    for (long rounds = count >= 2 ? atol(arguments[1]) : 0; rounds--;) {
        double start = cpu_time();
        fault();
        double faulted = cpu_time();
        for (int i = 0; i < CALLS; i++)
            getppid();
        double called = cpu_time();
        for (int i = 0; i < SUMS; i++)
            sums[i % 4] += i;
        printf("%.2f %.2f %.4f\n", (faulted - start) / PAGES, (called - faulted) / CALLS,
               (cpu_time() - called) / SUMS);
    }
    return 0;
}
