// Every program here takes an object's size and a number of rounds. After a line of input it keeps
// 200 MiB in keep() and lets 600 MiB go in churn(), in turns. Then it waits for the input's end.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB (1L << 20)

void *volatile last;

__attribute__((noipa)) static void keep(long size, long bytes)
{
    for (long i = 0; i < bytes / size; i++)
        last = memset(malloc(size), 1, size);
}

__attribute__((noipa)) static void churn(long size, long bytes)
{
    for (long i = 0; i < bytes / size; i++) {
        last = memset(malloc(size), 1, size);
        free(last);
    }
}

int main(int count, char **arguments)
{
    long size = atol(arguments[1]), rounds = atol(arguments[2]);
    setbuf(stdout, NULL);
    puts("ready");
    getchar();
    for (long i = 0; i < rounds; i++) {
        keep(size, 200 * MIB / rounds);
        churn(size, 600 * MIB / rounds);
    }
    puts("done");
    getchar();
    return 0;
}
