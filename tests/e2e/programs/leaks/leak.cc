// As leak.c, through new and delete.
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr long MIB = 1 << 20;

void *volatile last;

extern "C" __attribute__((noipa)) void keep(long size, long bytes)
{
    for (long i = 0; i < bytes / size; i++)
        last = new char[size];
}

extern "C" __attribute__((noipa)) void churn(long size, long bytes)
{
    for (long i = 0; i < bytes / size; i++)
        last = std::vector<char>(size).data();
}

int main(int, char **arguments)
{
    long size = atol(arguments[1]), rounds = atol(arguments[2]);
    setbuf(stdout, nullptr);
    puts("ready");
    getchar();
    for (long i = 0; i < rounds; i++) {
        keep(size, 200 * MIB / rounds);
        churn(size, 600 * MIB / rounds);
    }
    puts("done");
    getchar();
}
