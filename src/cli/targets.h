// The processes that a command line names: running ones, or a command to start.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "cli/account.h"

// A zeroed one is empty.
struct targets {
    VEC(pid_t) pids;
    VEC(int) exits;      // a pidfd for each that is not known to have ended
    const char *command; // NULL unless one was started
    int gate;            // holds the command back before its exec
};

void targets_free(struct targets *targets);

// For an option table: "PID[,PID...]".
int targets_check_pids(const char *text, struct error *error);
int targets_add_pid(struct targets *targets, pid_t pid, struct error *error);
// Fails unless all of them are running.
int targets_add_pids(struct targets *targets, const string_list *texts, struct error *error);

struct launch {
    char **argv;
    const struct account *account; // NULL for profd's own
    const char *preload;           // a library to put first in LD_PRELOAD, or NULL
    sigset_t signal_mask;
    bool output_to_stderr;
};

// Forks, so call it before there are threads. The command waits for targets_release().
int targets_add_command(struct targets *targets, const struct launch *launch, struct error *error);
int targets_release(struct targets *targets, struct error *error);

enum wait_outcome {
    WAIT_TIMED_OUT,
    WAIT_ENDED, // there were targets, and all have exited
    WAIT_SIGNALLED,
};

// Takes one signal from `signal_fd` if there is any.
enum wait_outcome targets_wait(struct targets *targets, int signal_fd, uint64_t deadline);
// The exit status, as a shell would give it, of a command that has ended.
int targets_command_status(const struct targets *targets);
