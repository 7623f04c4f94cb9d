// Burns CPU time in one shape of stack. Usage: stacks SHAPE MILLISECONDS [DEPTH]
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "burn.h"

static int milliseconds, depth;
static volatile int sink;

FRAME static void leaf(void)
{
    BURN(milliseconds);
}

FRAME static void middle(void)
{
    leaf();
}

FRAME static void chain(void)
{
    middle();
}

FRAME static int tiny(int value)
{
    volatile int kept[8] = {value};
    return getppid() + kept[0];
}

// Most of its time is in stubs, prologues and epilogues.
FRAME static void stubs(void)
{
    FOR_CPU_MS(milliseconds)
    for (int i = 0; i < 20000; i++)
        sink = (int)(long)pthread_getspecific(0) + (i % 500 ? 0 : tiny(i));
}

FRAME static void vdso(void)
{
    FOR_CPU_MS(milliseconds)
    for (int i = 0; i < 2000; i++)
        sink = now_us(CLOCK_MONOTONIC);
}

FRAME static void system_call(void)
{
    static char bytes[1 << 18];
    int fd = open("/dev/urandom", O_RDONLY);
    FOR_CPU_MS(milliseconds)
    sink = read(fd, bytes, sizeof(bytes));
}

FRAME static void handler(int number)
{
    leaf();
    sink = number;
}

FRAME static void interrupted(int flags)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    ualarm(1000, 0);
    while (!sink)
        continue;
}

FRAME static void on_signal(void)
{
    interrupted(0);
}

FRAME static void on_signal_stack(void)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    interrupted(SA_ONSTACK);
}

static void (*at_bottom)(void) = leaf;

FRAME static void recurse(int left)
{
    volatile char padding[232];
    padding[0] = 1;
    if (left > 1)
        recurse(left - 1);
    else
        at_bottom();
    sink = padding[0];
}

FRAME static void deep(void)
{
    recurse(depth);
}

FRAME static void leaf_after_input(void)
{
    if (write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &(char){0}, 1) == 0)
        leaf();
}

// Prints a line when it is at its depth, and works once its input has ended.
FRAME static void deep_on_request(void)
{
    at_bottom = leaf_after_input;
    deep();
}

FRAME static void *in_thread(void *unused)
{
    deep();
    return unused;
}

FRAME static void deep_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
}

FRAME static void without_main_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_exit(NULL);
}

FRAME static void large_frame(void)
{
    volatile char mostly_untouched[300 * 1024];
    mostly_untouched[0] = 1;
    leaf();
    sink = mostly_untouched[0];
}

FRAME static void realigned(void)
{
    _Alignas(256) volatile char aligned[64];
    volatile char *grown = alloca(100 + milliseconds);
    aligned[0] = grown[0] = 1;
    leaf();
    sink = aligned[0] + grown[0];
}

#define SHAPE(name)                                                                                \
    if (strcmp(argv[1], #name) == 0)                                                               \
    name()

FRAME int main(int argc, char **argv)
{
    milliseconds = atoi(argv[2]);
    depth = argc > 3 ? atoi(argv[3]) : 1;
    SHAPE(chain);
    SHAPE(stubs);
    SHAPE(vdso);
    SHAPE(system_call);
    SHAPE(on_signal);
    SHAPE(on_signal_stack);
    SHAPE(deep);
    SHAPE(deep_on_request);
    SHAPE(deep_thread);
    SHAPE(without_main_thread);
    SHAPE(large_frame);
    SHAPE(realigned);
    return 0;
}
