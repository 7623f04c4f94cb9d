// One of many processes that work in turns, so that only as many are runnable as there are batons.
// Usage: relay BOARD PLACE COUNT, where BOARD is a file of semaphores.
//        relay BOARD COUNT BATONS start, to fill that file.
//        relay MILLISECONDS, to work alone for that much CPU time.
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned sink;

// 64 functions with frames of different sizes, each of which works and calls a later one.
#define EACH_OF_8(m, a) m(a##0) m(a##1) m(a##2) m(a##3) m(a##4) m(a##5) m(a##6) m(a##7)
#define EACH(m)                                                                                    \
    EACH_OF_8(m, 0)                                                                                \
    EACH_OF_8(m, 1)                                                                                \
    EACH_OF_8(m, 2) EACH_OF_8(m, 3) EACH_OF_8(m, 4) EACH_OF_8(m, 5) EACH_OF_8(m, 6) EACH_OF_8(m, 7)
#define DECLARE(n) static void step_##n(unsigned path);
#define LIST(n) step_##n,
#define DEFINE(n)                                                                                  \
    __attribute__((noinline)) static void step_##n(unsigned path)                                  \
    {                                                                                              \
        volatile char frame[64 + 16 * 0##n];                                                       \
        for (unsigned i = 0; i < 40000; i++)                                                       \
            frame[i % 64] = (char)i;                                                               \
        unsigned next = 0##n + 2 + path % 4;                                                       \
        if (next < 64)                                                                             \
            steps[next](path / 4);                                                                 \
        sink += frame[0];                                                                          \
    }

EACH(DECLARE)
static void (*const steps[])(unsigned) = {EACH(LIST)};
EACH(DEFINE)

static int work_alone(clock_t milliseconds)
{
    for (unsigned path = 0; clock() < milliseconds * (CLOCKS_PER_SEC / 1000); path += 37)
        steps[0](path & 0xff);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return work_alone(atoi(argv[1]));
    int count = atoi(argv[argc == 4 ? 3 : 2]), fd = open(argv[1], O_RDWR | O_CREAT, 0600);
    if (argc > 4 && ftruncate(fd, count * sizeof(sem_t)) < 0)
        return 1;
    sem_t *board = mmap(NULL, count * sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (board == MAP_FAILED)
        return 1;
    if (argc > 4) {
        for (int i = 0; i < count; i++)
            sem_init(&board[i], 1, i < atoi(argv[3]));
        return 0;
    }
    for (unsigned place = atoi(argv[2]), random = place;;) {
        sem_wait(&board[place]);
        random = random * 1103515245 + 12345;
        steps[0](random >> 16 & 0xff);
        sem_post(&board[(random >> 8) % count]);
    }
}
