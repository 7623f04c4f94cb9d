#include "runtime/task_reader.h"

#include "base/clock.h"

static void free_poll(struct task_poll *poll)
{
    vec_free(&poll->changes);
    intern_free(&poll->texts);
}

void task_reader_poll(void *data)
{
    struct task_reader *reader = data;
    uint64_t cpu_before = clock_thread_cpu();
    free_poll(&reader->poll);
    reader->poll = (struct task_poll){.began = clock_monotonic()};
    reader->remote.work = 0;
    enum poll_outcome outcome = reader->read(reader);
    reader->poll.outcome = reader->remote.is_gone ? POLL_GONE : outcome;
    reader->poll.ended = clock_monotonic();
    reader->poll.cpu_time = clock_thread_cpu() - cpu_before;
}

void task_reader_free(void *data)
{
    struct task_reader *reader = data;
    if (!reader)
        return;
    free_poll(&reader->poll);
    reader->free(reader);
}
