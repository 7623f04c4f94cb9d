// Spins in a chain of inlined calls, for as many milliseconds of CPU time as its argument says.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define INLINED static inline __attribute__((always_inline))
#define SEPARATE __attribute__((noinline))

static volatile unsigned sink;

// It has a loop of its own: which instruction of a short loop gets the samples is up to the CPU.
INLINED void innermost(unsigned value)
{
    for (unsigned i = 0; i < 1000; i++)
        sink = sink * 31 + value; // line of innermost
}

INLINED void middle(unsigned value)
{
    innermost(value ^ 5); // line of middle
}

static SEPARATE void physical(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        middle(i); // line of physical
}

size_t neighbour(const char *text);
SEPARATE size_t neighbour(const char *text)
{
    return strlen(text) + 1;
}

int main(int argc, char **argv)
{
    clock_t limit = (argc > 1 ? strtol(argv[1], NULL, 10) : 0) * (CLOCKS_PER_SEC / 1000);
    while (clock() < limit)
        physical(1000 + neighbour(argv[0]));
    return 0;
}
