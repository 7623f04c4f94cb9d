// Prints the CPU time, in nanoseconds, of one call of hit(); or that of one context switch, over
// that of the same system calls without one. There is a figure for each of several rounds.
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;
static int there[2], back[2], own[2];

__attribute__((noinline)) void hit(void);
void hit(void)
{
    sink++;
}

static void pass_byte(int to, int from)
{
    char byte = 0;
    if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
        exit(0);
}

// This process's half of a round trip is one switch and what leads to it.
static void start_partner(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) != 0 || pipe(there) != 0 || pipe(back) != 0 ||
        pipe(own) != 0)
        exit(1);
    if (fork() != 0)
        return;
    close(there[1]);
    if (read(there[0], &(char){0}, 1) != 1)
        exit(1);
    for (;;)
        pass_byte(back[1], there[0]);
}

static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;
    int switches = strcmp(arguments[1], "switches") == 0;
    long rounds = atol(arguments[2]), events = atol(arguments[3]);
    if (switches)
        start_partner();
    while (rounds--) {
        double start = cpu_time();
        for (long i = 0; i < events; i++)
            switches ? pass_byte(there[1], back[0]) : hit();
        double middle = cpu_time();
        // A virtual CPU's speed drifts by more than what is to be measured.
        for (long i = 0; switches && i < events; i++)
            pass_byte(own[1], own[0]);
        printf("%.4f\n", (middle - start) / (switches ? cpu_time() - middle : (double)events));
    }
    return 0;
}
