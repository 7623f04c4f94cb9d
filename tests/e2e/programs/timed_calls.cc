// Calls whose pairing is hard. The argument chooses the scene, and the exit status says whether
// the program came through unharmed.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <stdexcept>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define INLINED inline __attribute__((always_inline))
#define APART __attribute__((noinline, noclone))

static volatile long sink;

static long now()
{
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

APART void descend(int depth);

namespace app
{

template <typename T> struct Timer {
    static INLINED void nap(T milliseconds)
    {
        usleep(milliseconds * 1000);
        sink = sink + 1;
    }
};

INLINED void step(int depth)
{
    usleep(5000);
    if (depth > 1)
        descend(depth - 1);
    sink = sink + 1;
}

} // namespace app

namespace
{

APART void fail_if(bool wanted)
{
    if (wanted)
        throw std::runtime_error("wanted");
    sink = sink + 1;
}

} // namespace

static long measured;

APART void descend(int depth)
{
    long start = now();
    app::step(depth);
    measured += now() - start;
}

APART void sleep_and_count(int milliseconds)
{
    usleep(milliseconds * 1000);
    sink = sink + 1;
}

APART void ends_in_tail_call(int milliseconds)
{
    sleep_and_count(milliseconds + 1);
}

APART void hot()
{
    sink = sink + 1;
}

template <int Share> APART void call_hot(long times)
{
    for (long i = 0; i < Share * times; i++)
        hot();
    sink = Share;
}

template <typename T> APART void take_naps(T milliseconds)
{
    long start = now();
    for (int i = 0; i < 5; i++)
        app::Timer<T>::nap(milliseconds);
    printf("%ld\n", now() - start);
}

static int catch_exceptions()
{
    int caught = 0;
    for (int i = 0; i < 100; i++) {
        try {
            fail_if(i % 4 == 0);
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    return caught != 25;
}

int main(int count, char **arguments)
{
    const char *scene = count > 1 ? arguments[1] : "";
    if (!strcmp(scene, "threads")) {
        std::thread slow(take_naps<int>, 30), fast(take_naps<long>, 10);
        slow.join();
        fast.join();
    } else if (!strcmp(scene, "recursion")) {
        descend(6);
        printf("%ld\n", measured);
    } else if (!strcmp(scene, "tail")) {
        long start = now();
        ends_in_tail_call(50);
        printf("%ld\n", now() - start);
        sleep_and_count(50);
    } else if (!strcmp(scene, "exceptions")) {
        return catch_exceptions();
    } else if (!strcmp(scene, "hot")) {
        for (int i = 0; i < 100; i++) {
            call_hot<3>(atol(arguments[2]) / 400);
            call_hot<1>(atol(arguments[2]) / 400);
        }
    } else if (!strcmp(scene, "children")) {
        for (int i = 0; i < 3 && fork(); i++)
            wait(nullptr);
        call_hot<1>(10);
    } else if (!strcmp(scene, "lines")) {
        // Answers each line with the first byte of hot()'s code.
        while (getchar() != EOF) {
            hot();
            printf("%d\n", *reinterpret_cast<volatile unsigned char *>(&hot));
            fflush(stdout);
        }
    }
    return 0;
}
