#include "worker/sandboxed/debug_request.h"

#include "worker/protocol/channel.h"
#include "worker/protocol/debug_protocol.h"

static int ask_to_open(UNUSED void *context, struct debug_query *query)
{
    AUTO_BUFFER message = {0};
    buffer_append(&message, &(uint64_t){RELAY_OPEN}, sizeof(uint64_t));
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
    uint64_t message[] = {RELAY_NOTICE, notice};
    channel_send(WORKER_CHANNEL_FD, message, sizeof(message), -1, CHANNEL_NO_DEADLINE);
}

struct debug_source debug_request_source(void)
{
    return (struct debug_source){.open = ask_to_open, .notice = send_notice};
}
