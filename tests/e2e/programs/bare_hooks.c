// Holds what any profiler of wall time needs, but does nothing with it, until its input ends. Each
// argument is a tracepoint for an empty BPF program, or "cpu-clock" for a 99 Hz timer on each CPU.
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "empty_program.h"

static void start_timers(void)
{
    struct perf_event_attr timer = {.size = sizeof(timer),
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / 99,
                                    .exclude_idle = 1};
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
        if (syscall(SYS_perf_event_open, &timer, -1, cpu, -1, 0) < 0)
            abort();
    }
}

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "cpu-clock") == 0)
            start_timers();
        else
            attach_nothing(arguments[i]);
    }
    return getchar() != EOF;
}
