// Causes known numbers of events. Each argument is STEP=COUNT. At the end it prints the kernel's
// counts of its minor faults and context switches, and its CPU time in nanoseconds.
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STEP __attribute__((noipa)) static void

static volatile long sink;

STEP touch(long count)
{
    char *pages = mmap(NULL, count * getpagesize(), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * getpagesize(), MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++)
        pages[i * getpagesize()] = 1;
}

// It is the kernel that touches them.
STEP fill(long count)
{
    char *pages = mmap(NULL, count * getpagesize(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * getpagesize(), MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++)
        getrusage(RUSAGE_SELF, (void *)(pages + i * getpagesize()));
    sink++;
}

STEP nap(long count)
{
    while (count--)
        usleep(1000);
    sink++;
}

STEP hop(long count)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = sched_getcpu(); count--;) {
        do
            cpu = (cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(cpu, &allowed));
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof(one), &one);
    }
}

STEP spin(long milliseconds)
{
    for (clock_t end = clock() + milliseconds * CLOCKS_PER_SEC / 1000; clock() < end;) {
        for (int i = 0; i < 100000; i++)
            sink++;
    }
}

STEP ask(long count)
{
    while (count--)
        sink += getppid();
}

STEP left(void)
{
    sink += getppid();
}

STEP right(void)
{
    sink -= getppid();
}

STEP seldom(void)
{
    volatile char room[256];
    room[0] = (char)getppid();
    sink += room[0];
}

// Two callers with one stack pointer in turn, and a third that is rare.
STEP flood(long count)
{
    for (long i = 0; i < count; i++) {
        left();
        right();
        if (i % (count / 20) == 0)
            seldom();
    }
}

// As `perf stat` would, with the number of the tracepoint of getppid().
STEP count_own(long tracepoint)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof(event), .config = tracepoint};
    int counter = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    long long count;
    ask(13);
    exit(read(counter, &count, sizeof(count)) != sizeof(count) || count != 13);
}

STEP wait_for_line(long count)
{
    while (count--)
        sink += getchar();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long);
    } steps[] = {{"touch=", touch}, {"fill=", fill},          {"nap=", nap},
                 {"hop=", hop},     {"spin=", spin},          {"ask=", ask},
                 {"flood=", flood}, {"wait=", wait_for_line}, {"count_own=", count_own}};
    for (int i = 1; i < argc; i++) {
        for (size_t j = 0; j < sizeof(steps) / sizeof(*steps); j++) {
            if (strncmp(argv[i], steps[j].name, strlen(steps[j].name)) == 0)
                steps[j].run(atol(argv[i] + strlen(steps[j].name)));
        }
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld %ld %ld\n", usage.ru_minflt, usage.ru_nvcsw + usage.ru_nivcsw,
           clock() * (1000000000 / CLOCKS_PER_SEC));
}
