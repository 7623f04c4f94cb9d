// Begins a span and a wait at once, before a profiler can have read the file.
#include <profd/context.h>
#include <unistd.h>

int main(void)
{
    profd_set_span((uint8_t[16]){[15] = 1}, (uint8_t[8]){[7] = 1});
    usleep(700000);
    return 0;
}
