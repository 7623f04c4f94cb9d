#include "unwind/stack_memory.h"

#include "base/vec.h"

static enum stack_ending read_link(const struct stack_memory *memory, uint64_t address, size_t size,
                                   uint64_t *value)
{
    size_t before = COUNT_LEADING(i, memory->link_count, memory->links[i].address <= address);
    if (!before ||
        address - memory->links[before - 1].address > sizeof(memory->links->words) - size)
        return STACK_BEYOND_COPY;
    const struct frame_link *link = &memory->links[before - 1];
    memcpy(value, (const char *)link->words + (address - link->address), size);
    return STACK_WHOLE;
}

enum stack_ending stack_memory_read(const struct stack_memory *memory, uint64_t address,
                                    size_t size, uint64_t *value)
{
    *value = 0;
    uint64_t before = 0;
    for (size_t i = 0; i < ARRAY_SIZE(memory->parts); i++) {
        uint64_t length = memory->parts[i].chunks * STACK_CHUNK_SIZE;
        uint64_t offset = address - memory->parts[i].address, position = before + offset;
        before += length;
        if (offset >= length || length - offset < size)
            continue;
        if (stack_memory_is_missing(memory, position) ||
            stack_memory_is_missing(memory, position + size - 1))
            return STACK_UNREADABLE;
        if (size == sizeof(*value))
            memcpy(value, memory->chunks + position, sizeof(*value));
        else
            memcpy(value, memory->chunks + position, size);
        return STACK_WHOLE;
    }
    return read_link(memory, address, size, value);
}
