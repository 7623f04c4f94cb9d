// Stands for a library of the host that was built for another C library: loading it is fatal.
#include <unistd.h>

__attribute__((constructor)) static void end_process(void)
{
    _exit(99);
}
