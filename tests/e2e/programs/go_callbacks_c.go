// The C side of go_callbacks.go, as a file that exports functions may define none in C.
package main

// #pragma GCC optimize("no-optimize-sibling-calls")
// #include <pthread.h>
//
// void visit(int task);
//
// __attribute__((noinline)) int counts_in_c(int rounds)
// {
//     volatile int sum = 0;
//     while (rounds--)
//         sum += rounds;
//     return sum;
// }
//
// // Its frame has no fixed size, so its caller is found by a register that Go has saved.
// __attribute__((noinline)) void visits(int task)
// {
//     volatile char room[task + 1];
//     for (room[0] = 0; room[0] < 4; room[0]++)
//         visit(task);
// }
//
// static void *thread_in_c(void *task)
// {
//     for (int i = 0; i < 20; i++)
//         visits((long)task);
//     return 0;
// }
//
// void visits_on_new_thread(int task)
// {
//     pthread_t thread;
//     pthread_create(&thread, 0, thread_in_c, (void *)(long)task);
//     pthread_join(thread, 0);
// }
import "C"
