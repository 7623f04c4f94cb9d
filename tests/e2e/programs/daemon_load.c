// Burns CPU time in one named function: for argv[1] seconds of it, or for ever. With argv[2], it
// first maps its own file that many times, as code.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

__attribute__((noinline, noclone)) static void steady_work(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? atof(argv[1]) : 1e9;
    // The clock includes what ran before the exec, which for runc in a guest is seconds.
    clock_t start = clock();
    int fd = open("/proc/self/exe", O_RDONLY);
    for (int i = argc > 2 ? atoi(argv[2]) : 0; i > 0; i--) {
        if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
            return 1;
    }
    while ((double)(clock() - start) / CLOCKS_PER_SEC < seconds)
        steady_work();
    return 0;
}
