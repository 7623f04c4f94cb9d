// Burns CPU time in fibers. Usage: fibers ucontext|boost MILLISECONDS DEPTH...
// For each depth in turn, a few fibers share the time below that many frames of 256 bytes.
#include <sys/mman.h>
#include <ucontext.h>

#include "burn.h"

#define FIBERS 10
#define STACK_SIZE (2 << 20)

static volatile int sink;
static int milliseconds, depth;

FRAME void leaf(void)
{
    BURN(milliseconds / FIBERS);
}

FRAME static void recurse(int left)
{
    volatile char padding[232];
    padding[0] = 1;
    if (left > 1)
        recurse(left - 1);
    else
        leaf();
    sink = padding[0];
}

FRAME static void in_ucontext(void)
{
    recurse(depth);
}

static void run_ucontext(char *stack)
{
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    inner.uc_link = &outer;
    makecontext(&inner, in_ucontext, 0);
    swapcontext(&outer, &inner);
}

struct transfer {
    void *from, *data;
};
__attribute__((weak)) struct transfer jump_fcontext(void *to, void *data);
__attribute__((weak)) void *make_fcontext(void *top, size_t size, void (*first)(struct transfer));

FRAME static void in_boost(struct transfer transfer)
{
    recurse(depth);
    jump_fcontext(transfer.from, NULL);
}

int main(int argc, char **argv)
{
    milliseconds = atoi(argv[2]);
    for (int i = 3 * FIBERS; i < argc * FIBERS; i++) {
        depth = atoi(argv[i / FIBERS]);
        char *stack =
            mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (strcmp(argv[1], "boost") == 0)
            jump_fcontext(make_fcontext(stack + STACK_SIZE, STACK_SIZE, in_boost), NULL);
        else
            run_ucontext(stack);
    }
    return 0;
}
