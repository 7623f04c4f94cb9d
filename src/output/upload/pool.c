#include "output/upload/pool.h"

void pool_free(struct pool *pool)
{
    VEC_FOREACH (block, &pool->blocks)
        free(*block);
    vec_free(&pool->blocks);
}

void *pool_own(struct pool *pool, void *memory)
{
    vec_push(&pool->blocks, memory);
    return memory;
}

void *pool_messages(struct pool *pool, const ProtobufCMessageDescriptor *type, size_t count)
{
    void **pointers = pool_own(pool, xcalloc(MAX(count, 1), sizeof(void *) + type->sizeof_message));
    char *messages = (char *)(pointers + count);
    for (size_t i = 0; i < count; i++) {
        pointers[i] = messages + i * type->sizeof_message;
        protobuf_c_message_init(type, pointers[i]);
    }
    return pointers;
}

void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type)
{
    return *(void **)pool_messages(pool, type, 1);
}

void message_append(const ProtobufCMessage *message, struct buffer *out)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, buffer_extend(out, size));
}
