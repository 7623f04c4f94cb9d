// Prints all that a program can notice of its allocator. The arguments are plugins to load.
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

// Every block of this size is sampled.
#define LARGE (32 << 20)
#define THREADS 4

static volatile size_t too_much = SIZE_MAX / 2;
static void *volatile last;

#define SHOW_FAILURE(call)                                                                         \
    do {                                                                                           \
        errno = 0;                                                                                 \
        long result = (long)(call);                                                                \
        printf(#call " = %ld, errno %d\n", result, errno);                                         \
    } while (0)

static void fail(void)
{
    void *untouched = &untouched, *block = strcpy(malloc(LARGE), "kept");
    SHOW_FAILURE(malloc(too_much));
    SHOW_FAILURE(calloc(too_much, 4));
    SHOW_FAILURE(realloc(last = block, too_much));
    SHOW_FAILURE(reallocarray(last, too_much, 4));
    SHOW_FAILURE(aligned_alloc(64, too_much - 63));
    SHOW_FAILURE(posix_memalign(&untouched, 3, LARGE));
    SHOW_FAILURE(posix_memalign(&untouched, 64, too_much));
    printf("%s, %d\n", (char *)last, untouched == &untouched);
    free(last);
}

static void succeed(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    for (size_t size = 0; size <= LARGE; size = size * 5 + 1) {
        errno = EDOM;
        void *block = last = malloc(size), *aligned = last = memalign(4096, size);
        char *zeros = last = calloc(1, size + 1);
        size_t usable = malloc_usable_size(block), misalignment = (uintptr_t)aligned % 4096;
        int zero = zeros[size];
        free(block), free(aligned), free(zeros), free(last = NULL);
        printf("%zu: %zu %zu %d, errno %d\n", size, usable, misalignment, zero, errno);
    }
    printf("floating-point flags %d\n", fetestexcept(FE_ALL_EXCEPT));
}

// Blocks pass from thread to thread, each filled with its size.
static void *swap_blocks(void *seed)
{
    static size_t *shared[256];
    for (int i = 0; i < 2000; i++) {
        size_t size = 16 + rand_r(seed) % 16384 * 8, *block = malloc(size);
        block[0] = block[size / 8 - 1] = size;
        block = __atomic_exchange_n(&shared[rand_r(seed) % 256], block, __ATOMIC_ACQ_REL);
        if (block && block[block[0] / 8 - 1] != block[0])
            abort();
        free(block);
    }
    return NULL;
}

static void fork_among_threads(void)
{
    pthread_t threads[THREADS];
    unsigned seeds[THREADS] = {1, 2, 3, 4};
    void *inherited = malloc(LARGE);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, swap_blocks, &seeds[i]);
    for (int i = 0, status; i < 4; i++) {
        if (!fork()) {
            free(inherited);
            free(last = malloc(LARGE));
            if (i % 2)
                execlp("sh", "sh", "-c", "echo after exec; exit 3", NULL);
            _exit(2);
        }
        wait(&status);
        printf("child %#x\n", status);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    free(inherited);
}

static volatile sig_atomic_t signals[NSIG];

static void count_signal(int number)
{
    signals[number]++;
    if (number == SIGUSR1)
        free(last = malloc(LARGE));
}

// A probe is a breakpoint, which the program must never hear of.
static void take_signals(void)
{
    static char stack[65536];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_ONSTACK | SA_RESTART};
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (signals[SIGALRM] < 20) {
        free(last = malloc(LARGE));
        raise(SIGUSR1);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigset_t all, old;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &old);
    free(last = malloc(LARGE));
    sigprocmask(SIG_SETMASK, &old, NULL);
    printf("%d traps\n", signals[SIGTRAP]);
}

static void load(char **plugins)
{
    printf("dlerror: %s\n", dlerror() ?: "none");
    const char *const optional[] = {"sdallocx", "free_sized", "pvalloc", "_Znwm"};
    for (size_t i = 0; i < sizeof(optional) / sizeof(*optional); i++)
        printf("%s: %d\n", optional[i], dlsym(RTLD_DEFAULT, optional[i]) != NULL);
    for (; *plugins; plugins++) {
        void *plugin = dlopen(*plugins, RTLD_NOW | RTLD_LOCAL);
        ((int (*)(void))dlsym(plugin, "main"))();
        dlclose(plugin);
    }
}

int main(int count, char **arguments)
{
    setbuf(stdout, NULL);
    load(arguments + 1);
    succeed();
    fail();
    take_signals();
    fork_among_threads();
    puts("done");
    return 0;
}
