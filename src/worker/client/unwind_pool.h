// The unwind workers, each with a thread that does the waiting for it. One serves a host. Others
// are started while it is stuck or far behind, and end when they are no longer needed. The pool
// belongs to the thread of its inbox.
#pragma once

#include "base/buffer.h"
#include "base/inbox.h"
#include "object/open_file.h"
#include "worker/client/fair_queue.h"

struct unwind_pool;

// One request. From unwind_pool_submit() until its letter is opened, only the pool may change it.
struct unwind_job {
    struct letter letter;
    struct turn turn;
    struct open_file *file;
    char *path; // with `pid`, it leads to the debug file
    pid_t pid;
    bool search_has_hung; // for debug files, so none is searched for; the pool may set it
    struct buffer request;

    // As from worker_call(), or -ECANCELED if it was not tried.
    int result;
    struct buffer reply;
    uint64_t cpu_time;
};

// Starts the first worker.
struct unwind_pool *unwind_pool_new(const string_list *debug_dirs, struct inbox *inbox,
                                    struct error *error);
// Cuts the jobs short, and posts their letters.
void unwind_pool_free(struct unwind_pool *pool);

void unwind_pool_submit(struct unwind_pool *pool, struct unwind_job *job);
// Posts the letters of the account's jobs that have not begun.
void unwind_pool_cancel(struct unwind_pool *pool, uint64_t account);

// 0 where none runs.
void unwind_pool_pids(const struct unwind_pool *pool, pid_t pids[FAIR_QUEUE_WORKERS]);
// Of the jobs that are done, and of starting their workers.
uint64_t unwind_pool_cpu_time(const struct unwind_pool *pool);
