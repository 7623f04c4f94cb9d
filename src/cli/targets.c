#include "cli/targets.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"

#define SIGNALLED_STATUS 128

void targets_free(struct targets *targets)
{
    VEC_FOREACH (fd, &targets->exits)
        close(*fd);
    if (targets->command)
        closep(&targets->gate);
    vec_free(&targets->exits);
    vec_free(&targets->pids);
}

int targets_add_pid(struct targets *targets, pid_t pid, struct error *error)
{
    AUTO_CLOSE int fd = syscall(SYS_pidfd_open, pid, 0);
    if (fd < 0 && getpgid(pid) < 0)
        return error_set(error, ESRCH, "there is no process %d (find its PID with ps or pgrep)",
                         pid);
    if (fd < 0 && (errno == EINVAL || errno == ENOENT))
        return error_set(error, ESRCH, "%d is a thread (give the Tgid from /proc/%d/status)", pid,
                         pid);
    if (fd < 0)
        return error_sys(error, errno, "cannot watch process %d", pid);
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0)
        return error_set(error, ESRCH, "process %d has exited (find a live one with ps or pgrep)",
                         pid);
    vec_push(&targets->pids, pid);
    vec_push(&targets->exits, TAKE_FD(fd));
    return 0;
}

// Only checks the text if `targets` is NULL. pgrep and pidof separate with white space.
static int add_list(struct targets *targets, const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *rest;
    const char *word = strtok_r(copy, ", \n", &rest);
    if (!word)
        return error_set(error, EINVAL, "the list of PIDs is empty (write 123 or 123,456)");
    for (; word; word = strtok_r(NULL, ", \n", &rest)) {
        uint64_t pid;
        if (parse_number(word, 1, INT32_MAX, &pid, NULL) < 0)
            return error_set(error, EINVAL, "'%.80s' is not a PID (write 123 or 123,456)", word);
        if (targets && targets_add_pid(targets, pid, error) < 0)
            return -ESRCH;
    }
    return 0;
}

int targets_check_pids(const char *text, struct error *error)
{
    return add_list(NULL, text, error);
}

int targets_add_pids(struct targets *targets, const string_list *texts, struct error *error)
{
    VEC_FOREACH (text, texts) {
        if (add_list(targets, *text, error) < 0)
            return -ESRCH;
    }
    return 0;
}

// The loader would only warn of a library that the command's user cannot read.
static int add_preload(const char *library, struct error *error)
{
    if (access(library, R_OK) < 0) {
        int result = error_sys(error, errno, "the command cannot load %s", library);
        error_cure(error, "install profd where its user can read it, or use --memory");
        return result;
    }
    const char *others = getenv("LD_PRELOAD") ?: "";
    AUTO_FREE char *all = xasprintf("%s%s%s", library, *others ? ":" : "", others);
    return setenv("LD_PRELOAD", all, true);
}

// Returns only on failure.
static void execute(const struct launch *launch, struct error *error)
{
    int result = launch->account ? account_assume(launch->account) : 0;
    if (result < 0) {
        error_sys(error, -result, "cannot become the user %s", launch->account->name);
        error_cure(error, "run as root, or grant CAP_SETUID and CAP_SETGID");
        return;
    }
    if (launch->preload && add_preload(launch->preload, error) < 0)
        return;
    sigprocmask(SIG_SETMASK, &launch->signal_mask, NULL);
    execvp(launch->argv[0], launch->argv);
    error_sys(error, errno, "cannot run %s", launch->argv[0]);
    if (error->code == ENOENT)
        error_cure(error, "give its full path; sudo has a PATH of its own");
    else if (launch->account)
        error_cure(error, "check that %s can reach and execute it", launch->account->name);
    else
        error_cure(error, "check that it is an executable file");
}

static _Noreturn void become_command(int gate, const struct launch *launch)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        struct error error = {0};
        execute(launch, &error);
        fd_write_all(gate, &error, sizeof(error));
    }
    _exit(EXIT_FAILURE);
}

int targets_add_command(struct targets *targets, const struct launch *launch, struct error *error)
{
    char **argv = launch->argv;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(error, errno, "cannot start %s", argv[0]);
    targets->command = argv[0];
    targets->gate = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    // If it were ignored, the command's exit status would be lost.
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        signal(SIGCHLD, on_child);
        if (launch->output_to_stderr)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        become_command(theirs, launch);
    }
    return pid < 0 ? error_sys(error, errno, "cannot start %s", argv[0])
                   : targets_add_pid(targets, pid, error);
}

int targets_release(struct targets *targets, struct error *error)
{
    if (!targets->command)
        return 0;
    AUTO_CLOSE int gate = TAKE_FD(targets->gate);
    send(gate, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(recv(gate, error, sizeof(*error), MSG_WAITALL)) != sizeof(*error))
        return 0;
    return -error->code;
}

enum wait_outcome targets_wait(struct targets *targets, int signal_fd, uint64_t deadline)
{
    // All must end, so it is enough to watch one at a time.
    while (!targets->pids.count || targets->exits.count) {
        struct pollfd watched[] = {
            {.fd = signal_fd, .events = POLLIN},
            {.fd = targets->exits.count ? targets->exits.items[0] : -1, .events = POLLIN},
        };
        poll(watched, ARRAY_SIZE(watched), clock_poll_timeout(deadline));
        struct signalfd_siginfo signal;
        if (watched[0].revents && read(signal_fd, &signal, sizeof(signal)) > 0)
            return WAIT_SIGNALLED;
        if (watched[1].revents) {
            close(watched[1].fd);
            vec_splice(&targets->exits, 0, 1, NULL, 0);
        } else if (clock_monotonic() >= deadline) {
            return WAIT_TIMED_OUT;
        }
    }
    return WAIT_ENDED;
}

int targets_command_status(const struct targets *targets)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(targets->pids.items[0], &status, 0)) < 0)
        return EXIT_FAILURE;
    return WIFSIGNALED(status) ? SIGNALLED_STATUS + WTERMSIG(status) : WEXITSTATUS(status);
}
