// Uses CPU time in the ways that could hide a program's name. Usage: long_named MILLISECONDS [HOW]
// It also serves as the interpreter of a script whose first line gives the time.
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static int milliseconds;

FRAME static void *named_work(void *thread_name)
{
    if (thread_name)
        prctl(PR_SET_NAME, thread_name);
    BURN(milliseconds);
    return NULL;
}

int main(int argc, char **argv)
{
    const char *how = argc > 2 ? argv[2] : "";
    milliseconds = atoi(argv[1]);
    pthread_t thread;
    if (strcmp(how, "thread") == 0)
        return pthread_create(&thread, NULL, named_work, "helper") || pthread_join(thread, NULL);
    if (strcmp(how, "child") == 0 && fork() != 0)
        return wait(NULL) < 0;
    if (strcmp(how, "deleted") == 0)
        unlink(argv[0]);
    named_work(strcmp(how, "renamed") == 0 ? "worker" : NULL);
    return 0;
}
