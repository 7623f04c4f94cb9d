// Replays a captured child through the collector, for a count of instructions that repeats:
//   valgrind --tool=callgrind --toggle-collect=drain_warm build/tests/tools/replay
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "recorder/replay.h"
#include "worker/sandboxed/kinds.h"

#define PROCESSES 100
#define SAMPLES 10000
// A process this old has been searched for a trace context, which parks one of its samples.
#define AGE_OF_FIRST_LOOK_US 30000

// Workers are started from /proc/self/exe, which under valgrind is valgrind until it is resolved.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[],
                char *const environment[])
{
    __typeof__(posix_spawn) *spawn = dlsym(RTLD_NEXT, "posix_spawn");
    AUTO_FREE char *resolved = realpath(path, NULL);
    return spawn(pid, resolved, actions, attributes, arguments, environment);
}

// Debian 12's valgrind lacks openat2, without which no file would be opened and no stack walked.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    void *words[5]; // as many as come in registers; no call here has more
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = va_arg(list, void *);
    va_end(list);
    if (number == SYS_openat2)
        return openat((int)(intptr_t)words[0], words[1], (int)((struct open_how *)words[2])->flags);
    __typeof__(syscall) *call = dlsym(RTLD_NEXT, "syscall");
    return call(number, words[0], words[1], words[2], words[3], words[4]);
}

static void add_samples(struct replay *replay)
{
    for (size_t i = 0; i < SAMPLES; i++)
        replay_sample(replay, FIRST_REPLAYED_PID + (pid_t)(i % PROCESSES), i / PROCESSES);
}

__attribute__((noinline, used)) static void drain_warm(struct replay *replay)
{
    replay_drain(replay);
    __asm__ volatile("" ::: "memory");
}

int main(int argc, char **argv)
{
    if (argc == 2)
        be_captured();
    if (argc == 3)
        _exit(worker_serve_kind(worker_kind_find(argv[2]), &(struct error){0}) < 0);
    struct capture *capture = capture_new();
    struct replay *replay =
        replay_new(capture, &(struct recorder_settings){.kinds = KIND_BIT(KIND_CPU)});
    for (pid_t i = 0; i < PROCESSES; i++)
        replay_exec(replay, FIRST_REPLAYED_PID + i, NULL);
    usleep(AGE_OF_FIRST_LOOK_US);
    for (size_t i = 0; i < CAPTURED_STACKS * (size_t)PROCESSES; i++)
        replay_sample(replay, FIRST_REPLAYED_PID + (pid_t)(i % PROCESSES), i / PROCESSES);
    replay_settle(replay);
    batch_free(replay_take_batch(replay, KIND_CPU));

    struct recorder_stats before, after;
    collector_stats(replay->collector, &before);
    add_samples(replay);
    drain_warm(replay);
    collector_stats(replay->collector, &after);
    uint64_t whole = after.counts.of[KIND_CPU].endings[STACK_WHOLE] -
                     before.counts.of[KIND_CPU].endings[STACK_WHOLE];
    printf("%zu of %d samples were whole\n", (size_t)whole, SAMPLES);
    replay_free(replay);
    capture_free(capture);
    return whole != SAMPLES;
}
