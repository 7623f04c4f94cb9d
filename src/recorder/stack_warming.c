#include "recorder/stack_warming.h"

#define MAX_BLIND_SIZE (24 * KIB)
// Frames this near the leaf are mostly new.
#define CHANGING_SIZE (2 * KIB)

// CPUs drop most prefetch instructions of so long a burst, but overlap loads just as well.
static void load(const struct sample *sample, size_t position)
{
    (void)((const volatile uint8_t *)sample->stack)[position];
}

void stack_warm(const struct sample *sample, const struct user_stack *before)
{
    const struct stack_part *part = &sample->record->parts[0];
    size_t size = part->chunks * STACK_CHUNK_SIZE, depth = before ? before->depth : 0;
    size_t blind = MIN(size, depth > 1 ? CHANGING_SIZE : MAX_BLIND_SIZE);
#pragma GCC unroll 8
    for (size_t i = 0; i < blind; i += CACHE_LINE_SIZE)
        load(sample, i);
    // The outer frames mostly lie where they did. Below each, its callee has saved registers.
    for (size_t i = 1; i < depth; i++) {
        size_t position = before->frames[i].sp - part->address - 1;
        if (position >= blind && position < size) {
            load(sample, position);
            load(sample, position - (CACHE_LINE_SIZE - sizeof(uint64_t) - 1));
        }
    }
}
