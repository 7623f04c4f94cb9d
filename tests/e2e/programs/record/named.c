// Burns CPU time in a function that -DNAME names; also a plugin. Usage: named MILLISECONDS [CMD...]
// With a command it goes on to exec that. A time of 0 means until standard input ends.
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

#define TEXT(name) #name
#define TEXT_OF(name) TEXT(name)

FRAME static void NAME(int milliseconds)
{
    BURN(milliseconds);
}

// The thread's name tells a test which function a sample should be in.
FRAME void run(int milliseconds)
{
    prctl(PR_SET_NAME, getenv("THREAD_NAME") ? getenv("THREAD_NAME") : TEXT_OF(NAME));
    NAME(milliseconds);
}

FRAME int main(int argc, char **argv)
{
    int milliseconds = atoi(argv[1]);
    if (milliseconds)
        run(milliseconds);
    else if (write(1, "ready\n", 6) > 0)
        while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 0)
            run(5);
    return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
