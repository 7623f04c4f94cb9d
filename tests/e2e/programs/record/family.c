// A server's shape: an idle master whose descendants were there before the recording.
// Usage: family [CHAINS]. It prints "ready", and all of it ends when standard input does.
// With CHAINS, processes go on being forked, each by the one before, until the first byte of input.
// Then each of them calls serve() once, and prints a dot.
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define MAX_CHAIN_LENGTH 150

static int has_input(int milliseconds)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, milliseconds);
}

FRAME void serve(void)
{
    __asm__ volatile("");
}

FRAME static void work(void)
{
    while (!has_input(1)) {
        serve();
        BURN(1);
    }
}

FRAME static void in_grandchild(void)
{
    work();
}

// The kernel lists a child under the thread that forked it.
FRAME static void *in_child(void *unused)
{
    if (fork() != 0) {
        wait(NULL);
        return unused;
    }
    if (fork() == 0)
        in_grandchild();
    else
        work();
    wait(NULL);
    _exit(0);
}

static void grow_chain(void)
{
    for (int length = 1; length < MAX_CHAIN_LENGTH && !has_input(10) && fork() == 0;)
        length++;
    has_input(-1);
    serve();
    int is_written = write(STDOUT_FILENO, ".", 1) == 1;
    wait(NULL);
    _exit(!is_written);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc == 1)
        pthread_create(&thread, NULL, in_child, NULL);
    for (int i = 0; argc > 1 && i < atoi(argv[1]); i++) {
        if (fork() == 0)
            grow_chain();
    }
    if (write(STDOUT_FILENO, "ready\n", 6) != 6)
        return 1;
    has_input(-1);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
