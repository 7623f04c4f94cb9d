// Touches as many MiB as its first argument says, in huge pages and from thousands of stacks, and
// rests for its second argument's milliseconds after each page. Then it prints a line and waits.
// The kernel takes each page back through MADV_FREE, after which profd still tracks it, so this
// stands in for more memory than the host has.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2UL << 20)
#define DEPTH 16
#define TURN __attribute__((noinline, noipa)) static int

TURN descend(volatile char *page, int depth);

TURN left(volatile char *page, int depth)
{
    return descend(page, depth) + *page;
}

TURN right(volatile char *page, int depth)
{
    return descend(page, depth) - *page;
}

TURN descend(volatile char *page, int depth)
{
    if (!depth)
        return *page = 1;
    return random() % 2 ? left(page, depth - 1) : right(page, depth - 1);
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    size_t size = strtoul(arguments[1], NULL, 10) << 20;
    char *area = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (area == MAP_FAILED)
        return 1;
    area += -(size_t)area % HUGE_PAGE;
    madvise(area, size, MADV_HUGEPAGE);
    srandom(getpid());
    for (char *page = area; page < area + size; page += HUGE_PAGE) {
        descend(page, DEPTH);
        if (madvise(page, HUGE_PAGE, MADV_FREE) || madvise(page, HUGE_PAGE, MADV_PAGEOUT))
            return 1;
        usleep(strtoul(arguments[2], NULL, 10) * 1000);
    }
    puts("done");
    fflush(stdout);
    getchar();
    return 0;
}
