// Usage: moved WAY EXTENT [other]. Works, has mover.c move its code, says so, and works on until its
// input ends. With "other", the code that takes the place of leaf() is not the file's.
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>

// So that leaf() lies in a huge page, wherever the file is loaded.
#define PADDING ".text\n.fill 2 << 20, 1, 0xcc\n"

void move_code(const char *way, const char *extent, void *address, const void *other_code,
               size_t other_size);

static volatile unsigned long sink;

__asm__(PADDING);

static __attribute__((noinline, aligned(64))) void leaf(void)
{
    for (int i = 0; i < 200000; i++)
        sink += i;
}

__asm__(PADDING);

static __attribute__((noinline)) void outer(clock_t time)
{
    for (clock_t end = clock() + time; clock() < end;)
        leaf();
}

int main(int argc, char **argv)
{
    // mov $0x100000, %ecx; 1: dec %ecx; jnz 1b; ret
    static const char count_down[] = "\xb9\x00\x00\x10\x00\xff\xc9\x75\xfc\xc3";
    void (*volatile function)(void) = leaf;
    outer(CLOCKS_PER_SEC / 50);
    move_code(argv[1], argv[2], leaf, argc > 3 ? count_down : NULL, sizeof(count_down));
    prctl(PR_SET_NAME, "after");
    puts("ready");
    fflush(stdout);
    while (!poll(&(struct pollfd){.events = POLLIN}, 1, 0))
        argc > 3 ? function() : outer(CLOCKS_PER_SEC / 100);
    return 0;
}
