#include "worker/client/debug_relay.h"

#include <poll.h>

#include "base/clock.h"
#include "worker/client/debug_finder.h"
#include "worker/protocol/debug_protocol.h"

static int serve(int channel, const struct buffer *message, const struct debug_source *source)
{
    struct reader input = reader_of(message->data, message->size);
    if (reader_u64(&input) == RELAY_NOTICE) {
        uint64_t notice = reader_u64(&input);
        if (notice >= NOTICE_KINDS)
            return -EPROTO;
        debug_source_notice(source, notice);
        return 0;
    }
    struct debug_query query;
    if (!reader_copy(&input, &query, sizeof(query)) || query.kind >= DEBUG_BINARY ||
        query.build_id.size > MAX_BUILD_ID_SIZE || !memchr(query.link, 0, sizeof(query.link)) ||
        !memchr(query.build_directory, 0, sizeof(query.build_directory)))
        return -EPROTO;
    int fd = source->open(source->context, &query);
    int result =
        channel_send(channel, &query.cursor, sizeof(query.cursor), fd, clock_monotonic() + SECOND);
    debug_finder_close(fd);
    return result;
}

// Takes the worker's own time off `timeout`. Its waits for a CPU are no file's fault, and in a pod
// on a busy node they can be twenty times as long as its work.
static int receive(const struct worker *worker, int channel, struct buffer *message,
                   size_t max_size, uint64_t *timeout, const _Atomic uint64_t *deadline)
{
    struct pollfd entry = {.fd = channel, .events = POLLIN};
    uint64_t start = clock_monotonic(), first_delay = 0, starved = 0;
    while (true) {
        uint64_t now = clock_monotonic();
        if (now >= *deadline || now >= start + starved + *timeout)
            return -ETIMEDOUT;
        if (poll(&entry, 1, DEADLINE_CHECK_PERIOD / MILLISECOND) > 0)
            break;
        uint64_t delay = worker_run_delay(worker);
        first_delay = first_delay ?: delay;
        starved = delay - MIN(first_delay, delay);
    }
    uint64_t now = clock_monotonic(), end = *deadline;
    end = MIN(end, now + *timeout);
    *timeout -= MIN(*timeout, now - MIN(now, start + starved));
    return channel_receive(channel, message, max_size, NULL, end);
}

int debug_relay_call(struct worker *worker, const void *request, size_t size,
                     struct debug_errand *errand, struct buffer *reply, size_t max_reply_size,
                     uint64_t timeout)
{
    struct debug_source source = debug_errand_source(errand);
    int channel = worker_send(worker, request, size, errand->fd, timeout);
    int result = MIN(channel, 0);
    for (int count = 0; result == 0; count++) {
        result = receive(worker, channel, reply, MAX(max_reply_size, RELAY_MAX_MESSAGE_SIZE),
                         &timeout, debug_supply_deadline(errand->supply));
        struct reader message = reader_of(reply->data, reply->size);
        if (result < 0 || reader_u64(&message) < RELAY_NOTICE)
            break;
        result = count < RELAY_MAX_MESSAGES ? serve(channel, reply, &source) : -EPROTO;
    }
    free(TAKE_PTR(errand->candidate));
    if (result < 0)
        worker_stop(worker);
    return result;
}
