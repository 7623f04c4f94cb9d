// Waits in known places, and prints "FUNCTION NANOSECONDS" for the time that it measured in each.
// The argument chooses the scene.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define APART static __attribute__((noinline))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];
static long rounds = 10;

static long read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Grows only while the thread is off the CPU.
static long time_away(void)
{
    return read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

// The kernel's own count. Unlike time_away(), it leaves out what a hypervisor takes from a thread
// that has a CPU, which is much for one that spins.
static long time_in_run_queue(void)
{
    char text[64] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    if (read(fd, text, sizeof(text) - 1) <= 0)
        exit(1);
    close(fd);
    return atol(strchr(text, ' '));
}

static void spin(long nanoseconds)
{
    long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
}

static void send_byte(int fd)
{
    if (write(fd, "", 1) != 1)
        exit(1);
}

static void receive_byte(int fd)
{
    if (read(fd, &(char){0}, 1) != 1)
        exit(1);
}

#define MEASURED_BY(clock, name, ...)                                                              \
    APART long name(void)                                                                          \
    {                                                                                              \
        long start = clock();                                                                      \
        __VA_ARGS__;                                                                               \
        return clock() - start;                                                                    \
    }                                                                                              \
    static void *report_##name(void *unused)                                                       \
    {                                                                                              \
        printf("%s %ld\n", #name, name());                                                         \
        return unused;                                                                             \
    }
#define MEASURED(...) MEASURED_BY(time_away, __VA_ARGS__)

MEASURED(in_sleep, for (int i = 0; i < rounds; i++) usleep(30000))
MEASURED(in_lock, pthread_mutex_lock(&lock))
MEASURED(in_pipe, for (int i = 0; i < rounds; i++) receive_byte(there[0]))
MEASURED_BY(time_in_run_queue, in_spin, spin(150000000))
MEASURED_BY(time_in_run_queue, in_naps, for (int i = 0; i < 100; i++) usleep(1000), spin(500000))
MEASURED(in_short_sleeps, for (int i = 0; i < 10; i++) usleep(20000))
MEASURED(in_requests, for (int i = 0; i < rounds; i++) spin(2000000), usleep(200))
MEASURED(in_ping, for (long i = 0; i < rounds; i++) send_byte(there[1]), receive_byte(back[0]))
MEASURED(in_pong, for (long i = 0; i < rounds; i++) receive_byte(there[0]), send_byte(back[1]))

APART void *in_endless_wait(void *unused)
{
    while (pause())
        continue;
    return unused;
}

APART void *below_large_frame(void *unused)
{
    char frame[32 * 1024] = {0};
    __asm__ volatile("" : : "r"(frame) : "memory");
    in_endless_wait(unused);
    __asm__ volatile("" : : "r"(frame) : "memory");
    return unused;
}

static pthread_t start(void *(*run)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) != 0)
        exit(1);
    return thread;
}

static void stay_on_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
}

static void announce_and_wait(void)
{
    puts("ready");
    fflush(stdout);
    in_endless_wait(NULL);
}

// Waits in a coroutine whose stack ends where a mapping of the file begins.
static void wait_below_file(const char *path)
{
    const size_t size = 65536;
    char *stack = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mmap(stack + size, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, open(path, O_RDONLY), 0) ==
        MAP_FAILED)
        exit(1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(&context, announce_and_wait, 0);
    setcontext(&context);
}

int main(int count, char **arguments)
{
    if (count < 2 || pipe(there) != 0 || pipe(back) != 0)
        return 2;
    rounds = count > 2 ? atol(arguments[2]) : rounds;
    pthread_t threads[4];
    int started = 0;
    if (strcmp(arguments[1], "kinds") == 0) {
        pthread_mutex_lock(&lock);
        threads[started++] = start(report_in_sleep);
        threads[started++] = start(report_in_lock);
        threads[started++] = start(report_in_pipe);
        for (int i = 0; i < rounds; i++) {
            usleep(20000);
            send_byte(there[1]);
        }
        pthread_mutex_unlock(&lock);
    } else if (strcmp(arguments[1], "crowded") == 0) {
        stay_on_one_cpu();
        threads[started++] = start(report_in_spin);
        threads[started++] = start(report_in_spin);
        threads[started++] = start(report_in_naps);
        threads[started++] = start(report_in_naps);
    } else if (strcmp(arguments[1], "busy") == 0) {
        stay_on_one_cpu();
        threads[started++] = start(report_in_ping);
        threads[started++] = start(report_in_pong);
        threads[started++] = start(report_in_short_sleeps);
    } else if (strcmp(arguments[1], "serving") == 0) {
        threads[started++] = start(report_in_requests);
    } else if (strcmp(arguments[1], "serving-pool") == 0) {
        stay_on_one_cpu();
        while (started < 3)
            threads[started++] = start(report_in_requests);
    } else if (strcmp(arguments[1], "asleep") == 0 || strcmp(arguments[1], "deep") == 0) {
        for (long i = 0; i < rounds; i++)
            start(arguments[1][0] == 'd' ? below_large_frame : in_endless_wait);
        puts("ready");
        fflush(stdout);
        pause();
    } else if (strcmp(arguments[1], "below") == 0) {
        wait_below_file(arguments[2]);
    }
    while (started)
        pthread_join(threads[--started], NULL);
    return 0;
}
