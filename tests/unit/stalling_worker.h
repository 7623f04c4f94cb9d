// For a test that is its own worker program: an unwind worker that stalls on sticky files.
#pragma once

#include <poll.h>
#include <sys/stat.h>

#include "worker/sandboxed/kinds.h"

#define STALL_MILLISECONDS 3000

static void answer_after_stall(void *state, const struct buffer *request, int fd,
                               struct buffer *reply)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_mode & S_ISVTX)
        poll(NULL, 0, STALL_MILLISECONDS);
    worker_kind_find("unwind")->answer(state, request, fd, reply);
}

// Returns the exit status.
static inline int serve_stalling(const char *kind_name)
{
    struct worker_kind kind = *worker_kind_find(kind_name);
    if (kind.answer == worker_kind_find("unwind")->answer)
        kind.answer = answer_after_stall;
    return worker_serve_kind(&kind, &(struct error){0}) < 0;
}
