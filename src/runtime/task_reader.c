#include "runtime/task_reader.h"

#include "base/clock.h"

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

void task_reader_poll(void *data)
{
    struct task_reader *reader = data;
    struct task_poll *poll = &reader->poll;
    uint64_t cpu_before = clock_thread_cpu(), now = clock_monotonic(), last = poll->ended;
    uint64_t used = reader->is_dear ? cpu_time_of(reader->remote.pid) : 0;
    free_poll(poll);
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
