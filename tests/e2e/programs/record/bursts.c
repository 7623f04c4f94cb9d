// Works in bursts, with idle time between them. Usage: bursts MILLISECONDS_OF_CPU_TIME
#include <unistd.h>

#include "burn.h"

FRAME static void bursts(int milliseconds)
{
    FOR_CPU_MS(milliseconds)
    {
        for (volatile int turns = (int)(random() % 200000); turns > 0; turns--)
            continue;
        usleep(random() % 15000);
    }
}

int main(int argc, char **argv)
{
    bursts(argc > 1 ? atoi(argv[1]) : 0);
    return 0;
}
