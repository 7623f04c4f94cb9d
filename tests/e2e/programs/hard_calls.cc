// Calls that an exception or a tail call hides from a walk of the control flow.
#include <stdexcept>

volatile long sink;

template <class T> static inline __attribute__((always_inline)) void check(int i)
{
    if (i % 10 == 9)
        throw std::runtime_error("nine");
    sink = sink + sizeof(T);
}

__attribute__((noinline)) int odd(int n);

__attribute__((noinline)) int even(int n)
{
    sink = n;
    return n ? odd(n - 1) : 1;
}

int odd(int n)
{
    sink = n;
    return n ? even(n - 1) : 0;
}

int main(int count, char **)
{
    for (int i = 0; i < 100; i++) {
        try {
            check<int>(i);
        } catch (...) {
        }
        try {
            check<long>(i);
        } catch (...) {
        }
    }
    return !even(99 + count);
}
