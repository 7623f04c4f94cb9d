// Serves requests on two threads, each under a span of its own, until it has used the given number
// of seconds. The last byte of a trace's id tells which function handles the request. One request
// in a hundred is slow, and its trace's id is printed.
//
// Usage: server SECONDS SERVICE [LIBRARY]. With -DIN_LIBRARY it opens the tracer after a while.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef IN_LIBRARY
static void (*begin_span)(const uint8_t *id), (*end_span)(void), (*name_service)(const char *name);
#else
#include "tracer.c"
#endif

#define KEEP __attribute__((noinline, noipa))

static double seconds;
static volatile int work;

static double now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline void spin(double time)
{
    for (double end = now(CLOCK_THREAD_CPUTIME_ID) + time; now(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (int i = 0; i < 5000; i++)
            work++;
    }
    work++;
}

KEEP void handle_even(void)
{
    spin(0.0003);
}

KEEP void handle_odd(void)
{
    spin(0.0003);
}

KEEP void rebuild_index(void)
{
    spin(0.03);
}

KEEP void wait_for_disk(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    work++;
}

KEEP void between_requests(void)
{
    spin(0.0001);
}

KEEP void serve_request(uint32_t thread, uint32_t number)
{
    uint8_t id[16] = {0xab, thread, [8] = 0xcd, [13] = number >> 16, number >> 8, number};
    begin_span(id);
    (number % 2 ? handle_odd : handle_even)();
    if (number % 100 == 99) {
        rebuild_index();
        wait_for_disk();
        printf("ab%02x000000000000cd%014x\n", thread, number);
        fflush(stdout);
    }
    end_span();
    work++;
}

static void *serve(void *thread)
{
    for (uint32_t number = 0; now(CLOCK_PROCESS_CPUTIME_ID) < seconds; number++) {
        serve_request((uintptr_t)thread, number);
        between_requests();
    }
    return NULL;
}

int main(int count, char **arguments)
{
    seconds = atof(arguments[1]);
#ifdef IN_LIBRARY
    spin(0.05);
    void *library = dlopen(arguments[3], RTLD_NOW);
    if (!library)
        return puts(dlerror());
    begin_span = dlsym(library, "begin_span");
    end_span = dlsym(library, "end_span");
    name_service = dlsym(library, "name_service");
#endif
    if (count > 2 && *arguments[2])
        name_service(arguments[2]);
    pthread_t other;
    pthread_create(&other, NULL, serve, (void *)1);
    serve(0);
    return pthread_join(other, NULL);
}
