// Calls functions of several shapes from callers of several shapes. Built with -DTALLY, it prints
// "FUNCTION LINE CALLS" for each call site; built without, nothing is added to the calls.
#define INLINED static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))

#ifdef TALLY
#include <stdio.h>
#define MAX_LINES 512
static const char *names[MAX_LINES];
static long tallies[MAX_LINES];
#define COUNTED(function) (names[__LINE__] = #function, tallies[__LINE__]++, function)
#else
#define COUNTED(function) function
#endif

static volatile int sink, countdown, rounds = 37;
static int cells[64];

APART void elsewhere(int value)
{
    sink = value;
}

INLINED int straight(int value)
{
    sink += value;
    return value * 3 + sink;
}

INLINED int early(int value)
{
    if (value % 3 == 0)
        return 1;
    sink ^= value;
    if (value % 5 == 0)
        return 2;
    elsewhere(value);
    return 3;
}

INLINED int looping(int count)
{
    int total = 0;
    for (int i = 0; i < count % 7; i++)
        total += sink;
    return total;
}

INLINED void head_loop(void)
{
    do
        sink++;
    while (++countdown % 5);
}

INLINED int searching(int wanted)
{
    for (int i = 0; i < rounds; i++) {
        if (cells[i] == wanted)
            return i;
        sink = i;
    }
    return -1;
}

INLINED void choosing(int value)
{
    switch (value % 8) {
    case 0:
        sink += 11;
        break;
    case 1:
        elsewhere(5);
        break;
    case 2:
        sink -= rounds;
        return;
    case 3:
        sink *= 3;
        break;
    case 4:
        sink |= 64;
        break;
    case 5:
        sink = 0;
        return;
    }
    sink++;
}

INLINED void unlikely(int value)
{
    if (__builtin_expect(value % 16 == 0, 0))
        elsewhere(value);
}

// It begins at the same address as the copy inside it.
INLINED void nesting(int value)
{
    COUNTED(straight)(value);
    COUNTED(unlikely)(value);
}

APART void in_a_row(int value)
{
    COUNTED(straight)(value);
    COUNTED(straight)(value + 1);
    COUNTED(early)(value);
    COUNTED(early)(value + 1);
    COUNTED(looping)(value);
    COUNTED(head_loop)();
    COUNTED(head_loop)();
    COUNTED(searching)(value);
    COUNTED(choosing)(value);
    COUNTED(nesting)(value);
    COUNTED(unlikely)(value + rounds); // with a constant, gcc 14 can leave the call out
}

APART void in_a_loop(int count)
{
    for (int i = 0; i < count; i++) {
        sink += COUNTED(straight)(i);
        sink += COUNTED(early)(i);
        sink += COUNTED(looping)(i);
        elsewhere(i);
        COUNTED(head_loop)();
        sink += COUNTED(searching)(i);
        COUNTED(choosing)(i);
        COUNTED(nesting)(i);
    }
}

APART void in_tight_loops(int count)
{
    for (int i = 0; i < count; i++)
        COUNTED(straight)(i);
    for (int i = 0; i < count; i++)
        COUNTED(early)(i);
    for (int i = 0; i < count; i++)
        COUNTED(looping)(count);
    for (int i = 0; i < count; i++)
        COUNTED(head_loop)();
    for (int i = 0; i < count; i++)
        COUNTED(unlikely)(i);
    for (int i = 0; i < 4; i++)
        COUNTED(straight)(count);
}

APART void in_branches(int value)
{
    if (value & 1)
        COUNTED(straight)(value);
    else
        COUNTED(head_loop)();
    if (value > 9 && COUNTED(early)(value) == 2)
        elsewhere(COUNTED(looping)(value));
    if (COUNTED(searching)(value) < 0)
        COUNTED(choosing)(value);
    if (value % 4 == 0)
        COUNTED(unlikely)(value);
}

APART void in_conditions(int value)
{
    while (COUNTED(early)(value) != 1)
        value++;
    while (COUNTED(searching)(value) >= 0)
        value += 9;
}

int main(void)
{
    for (int i = 0; i < rounds; i++)
        cells[i] = 2 * i;
    for (int i = 0; i < rounds; i++) {
        in_a_row(i);
        in_branches(i);
        in_conditions(i);
    }
    for (int i = 0; i < rounds; i += 9) {
        in_a_loop(i);
        in_tight_loops(i);
    }
#ifdef TALLY
    for (int line = 0; line < MAX_LINES; line++) {
        if (names[line])
            printf("%s %d %ld\n", names[line], line, tallies[line]);
    }
#endif
    return 0;
}
