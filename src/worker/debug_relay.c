#include "worker/debug_relay.h"

#include "worker/debug_finder.h"
#include "worker/worker.h"

enum {
    RELAY_OPEN = 0xf0, // then a debug_query; the answer is the new cursor and perhaps a descriptor
    RELAY_NOTICE,      // then one byte; there is no answer
};

static int ask_to_open(UNUSED void *context, struct debug_query *query)
{
    AUTO_BUFFER message = {0};
    buffer_append(&message, &(uint8_t){RELAY_OPEN}, 1);
    buffer_append(&message, query, sizeof(*query));
    int fd = -1;
    if (channel_send(WORKER_CHANNEL_FD, message.data, message.size, -1, CHANNEL_NO_DEADLINE) == 0)
        channel_receive(WORKER_CHANNEL_FD, &message, KIB, &fd, CHANNEL_NO_DEADLINE);
    struct reader answer = reader_of(message.data, message.size);
    query->cursor = reader_u32(&answer);
    return fd;
}

static void send_notice(UNUSED void *context, enum debug_notice notice)
{
    uint8_t message[] = {RELAY_NOTICE, notice};
    channel_send(WORKER_CHANNEL_FD, message, sizeof(message), -1, CHANNEL_NO_DEADLINE);
}

struct debug_source debug_relay_source(void)
{
    return (struct debug_source){.open = ask_to_open, .notice = send_notice};
}

bool debug_relay_owns(const struct buffer *message)
{
    return message->size && (uint8_t)message->data[0] >= RELAY_OPEN;
}

int debug_relay_serve(int channel, const struct buffer *message, const struct debug_source *source,
                      uint64_t deadline)
{
    struct reader input = reader_of(message->data, message->size);
    if (reader_u8(&input) == RELAY_NOTICE) {
        uint8_t notice = reader_u8(&input);
        if (notice >= NOTICE_KINDS)
            return -EPROTO;
        debug_source_notice(source, notice);
        return 0;
    }
    struct debug_query query;
    if (!reader_copy(&input, &query, sizeof(query)) || query.kind > DEBUG_SUPPLEMENT ||
        query.build_id.size > MAX_BUILD_ID_SIZE || !memchr(query.link, 0, sizeof(query.link)))
        return -EPROTO;
    int fd = source->open(source->context, &query);
    int result = channel_send(channel, &query.cursor, sizeof(query.cursor), fd, deadline);
    debug_finder_close(fd);
    return result;
}
