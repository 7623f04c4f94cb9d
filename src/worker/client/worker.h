// A child process that parses files for profd. It is this same program, run as `profd worker KIND`.
// A worker belongs to one thread at a time. Its replies are as little trusted as the files.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "worker/protocol/channel.h"

struct worker;

// `kind` names a row in worker/sandboxed/kinds.c. No process runs until one is needed.
struct worker *worker_new(const char *kind);
void worker_free(struct worker *worker);

// Starts the process unless it runs, and returns its channel or a negative errno.
int worker_start(struct worker *worker, struct error *error);
// Kills the process; the next request starts a new one.
void worker_stop(struct worker *worker);
// One request and its reply, within `timeout`. On failure the process is stopped. -ECHILD means
// that none could be started; anything else, that the request killed or hung it.
int worker_call(struct worker *worker, const void *request, size_t size, int fd,
                struct buffer *reply, size_t max_reply_size, uint64_t timeout);
// Only the request, for an exchange of several messages. Returns the channel or a negative errno.
int worker_send(struct worker *worker, const void *request, size_t size, int fd, uint64_t timeout);
// The CPU time that its processes have used since the last call.
uint64_t worker_take_cpu_time(struct worker *worker);
// How long the process has waited for a CPU since it started, or 0 if the kernel does not tell.
uint64_t worker_run_delay(const struct worker *worker);
// The process, or 0 if none runs. Any thread may ask.
pid_t worker_pid(const struct worker *worker);
