// Spends its time in a function that the C library calls back, on the main thread and another.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static __attribute__((noinline)) void *sorts(void *result)
{
    int values[2000];
    for (unsigned seed = 1; clock() < CLOCKS_PER_SEC / 2;) {
        for (size_t i = 0; i < sizeof(values) / sizeof(*values); i++)
            values[i] = rand_r(&seed) % 1000;
        qsort(values, sizeof(values) / sizeof(*values), sizeof(*values), compare);
    }
    return result;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sorts, NULL);
    sorts(NULL);
    return pthread_join(thread, NULL);
}
