#include "worker/client/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/child_environment.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/vec.h"

// Loading the program can be slow on a busy host, and that is no file's fault.
#define START_TIMEOUT (30 * SECOND)
// A host that cannot start a worker should not be asked to for every frame.
#define RETRY_DELAY SECOND
// A killed process that takes longer is stuck in a file system, and is reaped later.
#define REAP_WAIT_MILLISECONDS 200

struct worker {
    const char *kind;
    _Atomic pid_t pid;
    int channel;
    uint64_t next_start;
    bool said_failure;
    VEC(pid_t) unreaped;
    clockid_t cpu_clock;
    uint64_t cpu_reading; // the last one of this process
    uint64_t cpu_untaken;
};

struct worker *worker_new(const char *kind)
{
    struct worker *worker = NEW(struct worker);
    worker->kind = kind;
    worker->channel = -1;
    return worker;
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    worker_stop(worker);
    vec_free(&worker->unreaped);
    free(worker);
}

pid_t worker_pid(const struct worker *worker)
{
    return worker->pid;
}

static void read_cpu_clock(struct worker *worker)
{
    struct timespec time;
    if (!worker->pid || clock_gettime(worker->cpu_clock, &time) < 0)
        return;
    uint64_t reading = MAX(clock_from_timespec(time), worker->cpu_reading);
    worker->cpu_untaken += reading - worker->cpu_reading;
    worker->cpu_reading = reading;
}

uint64_t worker_take_cpu_time(struct worker *worker)
{
    read_cpu_clock(worker);
    uint64_t time = worker->cpu_untaken;
    worker->cpu_untaken = 0;
    return time;
}

uint64_t worker_run_delay(const struct worker *worker)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/schedstat", worker_pid(worker));
    AUTO_BUFFER text = {0}; // "RUN_TIME RUN_DELAY TIME_SLICES"
    if (file_read_all(AT_FDCWD, path, KIB, &text) < 0 || !text.size)
        return 0;
    return strtoull(text.data + strcspn(text.data, " "), NULL, 10);
}

static int spawn(const char *kind, int channel, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, WORKER_CHANNEL_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
#ifndef PROFD_SANITIZED
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO);
#endif

    // Ctrl-C and a service's SIGTERM reach the worker too, but it has the last profile to name.
    sigset_t blocked, all;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    CLEANUP(string_list_free) string_list environment = {0};
    child_environment_fill(&environment, NULL);
    char *arguments[] = {"profd", "worker", (char *)kind, NULL};
    int code =
        posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

int worker_start(struct worker *worker, struct error *error)
{
    if (worker->pid)
        return worker->channel;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(error, errno, "cannot start the %s worker", worker->kind);
    pid_t pid = 0;
    int result = spawn(worker->kind, ends[1], &pid);
    close(ends[1]);
    worker->pid = result == 0 ? pid : 0;
    worker->channel = ends[0];
    worker->cpu_reading = 0;
    if (result == 0)
        result = -clock_getcpuclockid(pid, &worker->cpu_clock);

    // The first message is empty, or says why the worker could not confine itself.
    AUTO_BUFFER greeting = {0};
    if (result == 0)
        result = channel_receive(ends[0], &greeting, KIB, NULL, clock_monotonic() + START_TIMEOUT);
    if (result == 0 && !greeting.size)
        return worker->channel;
    worker_stop(worker);
    if (result < 0)
        return error_sys(error, -result, "cannot start the %s worker", worker->kind);
    return error_set(error, EPERM, "cannot start the %s worker: %s", worker->kind, greeting.data);
}

static bool reaped(pid_t pid)
{
    return waitpid(pid, NULL, WNOHANG) != 0;
}

void worker_stop(struct worker *worker)
{
    closep(&worker->channel);
    worker->channel = -1;
    for (size_t i = worker->unreaped.count; i-- > 0;) {
        if (reaped(worker->unreaped.items[i]))
            vec_splice(&worker->unreaped, i, 1, NULL, 0);
    }
    pid_t pid = worker->pid;
    if (!pid)
        return;
    read_cpu_clock(worker);
    worker->pid = 0;
    kill(pid, SIGKILL);
    for (int waited = 0; waited < REAP_WAIT_MILLISECONDS; waited++) {
        if (reaped(pid))
            return;
        usleep(MILLISECOND / MICROSECOND);
    }
    vec_push(&worker->unreaped, pid);
}

static int start_patiently(struct worker *worker)
{
    struct error error;
    if (!worker->pid && clock_monotonic() < worker->next_start)
        return -ECHILD;
    // The first may have been killed as it started.
    for (int attempt = 0; attempt < 2; attempt++) {
        if (worker_start(worker, &error) >= 0)
            return 0;
    }
    log_once(&worker->said_failure, "%s", error.text);
    worker->next_start = clock_monotonic() + RETRY_DELAY;
    return -ECHILD;
}

static int send_request(struct worker *worker, const void *request, size_t size, int fd,
                        uint64_t timeout)
{
    int result = start_patiently(worker);
    if (result == 0)
        result = channel_send(worker->channel, request, size, fd, clock_monotonic() + timeout);
    if (result < 0)
        worker_stop(worker);
    return result;
}

int worker_send(struct worker *worker, const void *request, size_t size, int fd, uint64_t timeout)
{
    int result = send_request(worker, request, size, fd, timeout);
    // A worker that died while it was idle says nothing about this request.
    if (result == -EPIPE)
        result = send_request(worker, request, size, fd, timeout);
    return result < 0 ? result : worker->channel;
}

int worker_call(struct worker *worker, const void *request, size_t size, int fd,
                struct buffer *reply, size_t max_reply_size, uint64_t timeout)
{
    int result = worker_send(worker, request, size, fd, timeout);
    if (result >= 0)
        result = channel_receive(worker->channel, reply, max_reply_size, NULL,
                                 clock_monotonic() + timeout);
    if (result < 0)
        worker_stop(worker);
    return result;
}
