// Memory for the tree of one protobuf message, freed all at once. A zeroed pool is empty.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"
#include "base/vec.h"

struct pool {
    VEC(void *) blocks;
};

void pool_free(struct pool *pool);
#define AUTO_POOL CLEANUP(pool_free) struct pool

// Takes memory from malloc over, and returns it.
void *pool_own(struct pool *pool, void *memory);
// An array of pointers to `count` messages with default values, as a repeated field needs it.
void *pool_messages(struct pool *pool, const ProtobufCMessageDescriptor *type, size_t count);
void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type);

// Gives the repeated field `field` of a message `count` messages of the type `prefix`.
#define POOL_FILL(pool, message, field, prefix, count)                                             \
    ((message)->n_##field = (count),                                                               \
     (message)->field = pool_messages(pool, &prefix##__descriptor, (message)->n_##field))

void message_append(const ProtobufCMessage *message, struct buffer *out);
