// At -O3, gcc clones scaled() for its constant arguments and splits guarded() after its test.
// Each is called 300 times.
#include <stdio.h>

static volatile int sink, rounds = 100;

static __attribute__((noinline)) void scaled(int value, int factor)
{
    for (int i = 0; i < factor; i++)
        sink += value / factor;
}

#define REPORT(value) fprintf(stderr, "%d %d %d\n", value, sink, rounds)

void guarded(int value);
void guarded(int value)
{
    if (value < 1000)
        return;
    REPORT(value);
    REPORT(value + 1);
    REPORT(value + 2);
    REPORT(value + 3);
    REPORT(value + 4);
    REPORT(value + 5);
    REPORT(value + 6);
    REPORT(value + 7);
}

int main(void)
{
    for (int i = 0; i < rounds; i++) {
        scaled(i, 3);
        scaled(i, 3);
        scaled(i, 7);
        guarded(rounds);
        guarded(rounds + 1);
        guarded(i == 50 ? rounds * 20 : rounds);
    }
    return 0;
}
