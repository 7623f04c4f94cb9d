// Takes the steps that its arguments name. With OWN_PROBES it is an allocator that fires the probes
// itself, with arguments in memory, and else it calls malloc().
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Every block of this size is sampled.
#define BLOCK (32L << 20)
#define MAX_BLOCKS 65536

#ifdef OWN_PROBES
#include "../../../../src/preload/probes.h"

DEFINE_SEMAPHORE(alloc);
DEFINE_SEMAPHORE(free);

__attribute__((noipa)) static void fire_alloc(void *pointer, unsigned size, long weight)
{
    volatile long in_memory = weight;
    PROBE(alloc, "8@%0 4@%1 -8@%2", "r"(pointer), "r"(size), "m"(in_memory));
}

__attribute__((noipa)) static void fire_free(void *pointer)
{
#ifndef WITHOUT_FREES
    FIRE_FREE(pointer);
#endif
}

static void *get(long size)
{
    static char *top;
    fire_alloc(top += size, size, size);
    return top;
}
#define give_back fire_free

__attribute__((noipa)) static void flood(long count, int with_allocations)
{
    while (count--) {
        volatile char shifts_the_stack[1 + random() % 4096];
        shifts_the_stack[0] = 0;
        if (with_allocations)
            fire_alloc((void *)(random() << 32), random() >> random() % 32, -1UL >> random() % 64);
        fire_free((void *)(random() << 32 | 1));
    }
}

// Samples of small blocks, from many callers.
__attribute__((noipa)) static void churn(long count)
{
    while (count--) {
        volatile char shifts_the_stack[1 + random() % 4096];
        shifts_the_stack[0] = 0;
        fire_alloc((void *)8, 64, BLOCK / 64);
        fire_free((void *)8);
    }
}
#else
#define get malloc
#define give_back free
#endif

static void *blocks[MAX_BLOCKS];
static long block_count;

__attribute__((noipa)) static void keep(long count)
{
    while (count--)
        blocks[block_count++] = get(BLOCK);
}

static void *let_go(void *count)
{
    for (long i = 0; i < (long)count; i++)
        give_back(blocks[--block_count]);
    return NULL;
}

// Each child gets a small block, while the parent allocates nothing.
__attribute__((noipa)) static void serve(long count)
{
    while (count--) {
        if (!fork())
            _exit(!(blocks[block_count] = get(BLOCK / 128)));
        wait(NULL);
    }
}

static int is(const char *step, const char *name)
{
    return strncmp(step, name, strlen(name)) == 0;
}

int main(int count, char **steps)
{
    setbuf(stdout, NULL);
    while (*++steps) {
        long number = atol(strchr(*steps, '=') ? strchr(*steps, '=') + 1 : "");
        pthread_t thread;
        if (is(*steps, "keep"))
            keep(number);
        if (is(*steps, "free") && pthread_create(&thread, NULL, let_go, (void *)number) == 0)
            pthread_join(thread, NULL);
        if (is(*steps, "wait") && puts("waiting") && getchar() == EOF)
            break;
        if (is(*steps, "fork") && fork())
            return wait(NULL) < 0;
        if (is(*steps, "serve"))
            serve(number);
        if (is(*steps, "leave") && fork())
            return 0;
        if (is(*steps, "exec"))
            execv("/proc/self/exe", steps);
#ifdef OWN_PROBES
        while (is(*steps, "watched") && !IS_WATCHED(alloc))
            usleep(1000);
        if (is(*steps, "churn"))
            churn(number);
        if (is(*steps, "flood"))
            flood(number, is(*steps, "flood_both"));
#endif
    }
    return 0;
}
