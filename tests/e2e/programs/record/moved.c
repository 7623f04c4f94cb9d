// Usage: moved WAY EXTENT [other|forks]. Works, has mover.c move its code, says so, and works on
// until its input ends. With "other", the code that takes the place of leaf() is not the file's.
// With "forks", a child works for a moment instead.
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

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
    bool is_other = strcmp(argv[argc - 1], "other") == 0;
    outer(CLOCKS_PER_SEC / 50);
    move_code(argv[1], argv[2], leaf, is_other ? count_down : NULL, sizeof(count_down));
    prctl(PR_SET_NAME, "after");
    if (strcmp(argv[argc - 1], "forks") == 0) {
        if (fork() == 0)
            outer(CLOCKS_PER_SEC / 2);
        wait(NULL);
        return 0;
    }
    puts("ready");
    fflush(stdout);
    while (!poll(&(struct pollfd){.events = POLLIN}, 1, 0))
        is_other ? function() : outer(CLOCKS_PER_SEC / 100);
    return 0;
}
