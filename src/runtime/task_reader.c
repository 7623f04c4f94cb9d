#include "runtime/task_reader.h"

#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "process/membership.h"

// A reader whose polls take longer is called so rarely that a tick's error does not matter.
#define DEAR_POLL (300 * MICROSECOND)

static void free_poll(struct task_poll *poll)
{
    vec_free(&poll->changes);
    intern_free(&poll->texts);
}

// 0 if it is unknown.
static uint64_t cpu_time_of(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    return clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time)
               ? 0
               : clock_from_timespec(time);
}

// BPF sends nothing of a process that has left the chosen cgroups, so no sample tells of that.
static bool has_moved(struct task_reader *reader)
{
    struct cgroup_mounts mounts = cgroup_mounts_at("");
    CLEANUP(membership_free)
    struct membership now = membership_of_process(mounts, reader->remote.pid);
    struct stat status;
    if (!now.path)
        return true;
    if (!mounts.has_v1 && stat(now.directory, &status) == 0)
        return status.st_ino != reader->cgroup_id;
    // Without its id, it can only be compared with that of the first poll.
    uint64_t path = XXH3_64bits(now.path, strlen(now.path));
    reader->cgroup_path = reader->cgroup_path ?: path;
    return path != reader->cgroup_path;
}

void task_reader_poll(void *data)
{
    struct task_reader *reader = data;
    struct task_poll *poll = &reader->poll;
    uint64_t cpu_before = clock_thread_cpu(), now = clock_monotonic(), last = poll->ended;
    uint64_t used = reader->is_dear ? cpu_time_of(reader->remote.pid) : 0;
    free_poll(poll);
    if (reader->cgroup_id && has_moved(reader)) {
        *poll = (struct task_poll){.outcome = POLL_MOVED, .began = now, .ended = now};
        return;
    }
    if (used && used == reader->used_cpu_time) {
        // The kernel adds the time of a thread that runs only at each tick.
        uint64_t sure_until = MAX(now - clock_tick(), last);
        *poll = (struct task_poll){.outcome = POLL_IDLE, .began = sure_until, .ended = sure_until};
        return;
    }
    *poll = (struct task_poll){.began = now};
    reader->remote.work = 0;
    enum poll_outcome outcome = reader->read(reader);
    poll->outcome = reader->remote.is_gone ? POLL_GONE : outcome;
    poll->ended = clock_monotonic();
    poll->cpu_time = clock_thread_cpu() - cpu_before;
    reader->is_dear = poll->cpu_time > DEAR_POLL && outcome == POLL_DONE;
    reader->used_cpu_time = poll->left_out ? 0 : used;
}

void task_reader_free(void *data)
{
    struct task_reader *reader = data;
    if (!reader)
        return;
    free_poll(&reader->poll);
    reader->free(reader);
}
