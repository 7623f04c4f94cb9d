// Usage: tour SECONDS
// Spends that much CPU time in each of the places that are hard to unwind from, so that one
// recording in a slow guest covers them all.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#define KEEP __attribute__((noipa))
// After a call, this keeps it from becoming a jump.
#define BARRIER() __asm__ volatile("" ::: "memory")
#define RECURSION_DEPTH 300

static clock_t stay;

KEEP static void leaf(void)
{
    for (int i = 0; i < 200000; i++)
        BARRIER();
}

KEEP static void repeat(void (*work)(void))
{
    for (clock_t end = clock() + stay; clock() < end;)
        work();
}

KEEP static void in_leaf(void)
{
    leaf();
    BARRIER();
}

KEEP static void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
    BARRIER();
}

KEEP static void in_recursion(void)
{
    recurse(RECURSION_DEPTH);
    BARRIER();
}

KEEP static void tiny(void)
{
    // A lone return would sometimes get no sample.
    __asm__ volatile("nop; nop; nop; nop");
}

KEEP static void short_call(void)
{
    tiny();
    BARRIER();
}

KEEP static void in_prologues(void)
{
    for (int i = 0; i < 10000; i++)
        short_call();
}

KEEP static void in_vdso(void)
{
    struct timespec now;
    for (int i = 0; i < 1000; i++)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

KEEP static void in_system_call(void)
{
    struct stat status;
    for (int i = 0; i < 100; i++)
        stat("/etc/passwd", &status);
}

KEEP static void handler(int number)
{
    (void)number;
    leaf();
    BARRIER();
}

KEEP static void in_signal(void)
{
    raise(SIGUSR1);
    BARRIER();
}

KEEP static void *in_thread(void *unused)
{
    repeat(leaf);
    return unused;
}

int main(int argc, char **argv)
{
    stay = (argc > 1 ? atof(argv[1]) : 1) * CLOCKS_PER_SEC;
    signal(SIGUSR1, handler);
    repeat(in_leaf);
    repeat(in_recursion);
    repeat(in_prologues);
    repeat(in_vdso);
    repeat(in_system_call);
    repeat(in_signal);
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    return pthread_join(thread, NULL);
}
