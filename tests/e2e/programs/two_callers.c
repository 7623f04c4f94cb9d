// Spins in one function, three parts called from `often` and one from `seldom`, for a number of
// rounds or for ever. Usage: two_callers NAME [ROUNDS]
#include <stdlib.h>
#include <sys/prctl.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void spin(unsigned long count)
{
    while (count--)
        sink += count;
}

__attribute__((noipa)) static void often(void)
{
    spin(3000000);
    sink++;
}

__attribute__((noipa)) static void seldom(void)
{
    spin(1000000);
    sink++;
}

int main(int argc, char **argv)
{
    prctl(PR_SET_NAME, argv[1]);
    for (long rounds = argc > 2 ? atol(argv[2]) : -1; rounds; rounds--) {
        often();
        seldom();
    }
}
