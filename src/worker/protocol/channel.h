// Messages between profd and a worker: a length, the bytes, and at most one descriptor.
#pragma once

#include "base/buffer.h"

#define CHANNEL_NO_DEADLINE UINT64_MAX
// The worker's end of the channel.
#define WORKER_CHANNEL_FD 3

// Both return 0, -ETIMEDOUT past the monotonic deadline, -EPIPE if the other end is gone, or
// another negative errno. After a failure the channel is of no more use.

// `fd` is -1, or stays the caller's.
int channel_send(int channel, const void *bytes, size_t size, int fd, uint64_t deadline);
// Replaces the contents of `message`; -EMSGSIZE past `max_size`. `*fd` becomes the caller's, or -1.
// With a NULL `fd`, a descriptor that comes along is dropped.
int channel_receive(int channel, struct buffer *message, size_t max_size, int *fd,
                    uint64_t deadline);
