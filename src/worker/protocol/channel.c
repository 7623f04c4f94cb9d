#include "worker/protocol/channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static int wait_for(int channel, short events, uint64_t deadline)
{
    struct pollfd entry = {.fd = channel, .events = events};
    while (poll(&entry, 1, clock_poll_timeout(deadline)) <= 0) {
        if (clock_monotonic() >= deadline)
            return -ETIMEDOUT;
    }
    return 0;
}

static void skip_sent(struct iovec *part, size_t *sent)
{
    size_t skipped = MIN(part->iov_len, *sent);
    part->iov_base = (char *)part->iov_base + skipped;
    part->iov_len -= skipped;
    *sent -= skipped;
}

int channel_send(int channel, const void *bytes, size_t size, int fd, uint64_t deadline)
{
    uint32_t length = size;
    struct iovec parts[] = {{&length, sizeof(length)}, {size ? (void *)bytes : &length, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    union descriptor_space space = {.bytes = {0}};
    if (fd >= 0) {
        space.header.cmsg_len = CMSG_LEN(sizeof(fd));
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), &fd, sizeof(fd));
        message.msg_control = &space;
        message.msg_controllen = sizeof(space);
    }
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t result = sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (result < 0) {
            int code = errno == EAGAIN ? wait_for(channel, POLLOUT, deadline) : -errno;
            if (code < 0)
                return code;
            continue;
        }
        size_t sent = result;
        skip_sent(&parts[0], &sent);
        skip_sent(&parts[1], &sent);
        message.msg_control = NULL;
        message.msg_controllen = 0;
    }
    return 0;
}

static int receive_exactly(int channel, void *bytes, size_t size, int *fd, uint64_t deadline)
{
    for (size_t done = 0; done < size;) {
        union descriptor_space space = {.bytes = {0}};
        struct iovec part = {(char *)bytes + done, size - done};
        struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
        if (fd && *fd < 0) {
            message.msg_control = &space;
            message.msg_controllen = CMSG_LEN(sizeof(*fd));
        }
        ssize_t got = recvmsg(channel, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return -EPIPE;
        if (got < 0 && wait_for(channel, POLLIN, deadline) < 0)
            return -ETIMEDOUT;
        if (got > 0 && fd && space.header.cmsg_type == SCM_RIGHTS)
            memcpy(fd, CMSG_DATA(&space.header), sizeof(*fd));
        done += MAX(got, 0);
    }
    return 0;
}

int channel_receive(int channel, struct buffer *message, size_t max_size, int *fd,
                    uint64_t deadline)
{
    AUTO_CLOSE int received = -1;
    uint32_t length = 0;
    buffer_truncate(message, 0);
    int result = receive_exactly(channel, &length, sizeof(length), fd ? &received : NULL, deadline);
    if (result == 0 && length > max_size)
        result = -EMSGSIZE;
    if (result == 0)
        result = receive_exactly(channel, buffer_extend(message, length), length, NULL, deadline);
    if (fd)
        *fd = result == 0 ? TAKE_FD(received) : -1;
    return result;
}
