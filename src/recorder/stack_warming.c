#include "recorder/stack_warming.h"

#include "base/cpu_cache.h"

#define MAX_BLIND_SIZE (24 * KIB)
// Frames this near the leaf are mostly new.
#define CHANGING_SIZE (2 * KIB)

void stack_warm(const struct sample *sample, const struct user_stack *before)
{
    const struct stack_part *part = &sample->record->parts[0];
    size_t size = part->chunks * STACK_CHUNK_SIZE, depth = before ? before->depth : 0;
    size_t blind = MIN(size, depth > 1 ? CHANGING_SIZE : MAX_BLIND_SIZE);
    cpu_cache_load(sample->stack, blind);
    // The outer frames mostly lie where they did. Below each, its callee has saved registers.
    for (size_t i = 1; i < depth; i++) {
        size_t position = before->frames[i].sp - part->address - 1;
        if (position >= blind && position < size) {
            cpu_cache_load(sample->stack + position, 1);
            cpu_cache_load(sample->stack + position + 1 + sizeof(uint64_t) - CACHE_LINE_SIZE, 1);
        }
    }
}
