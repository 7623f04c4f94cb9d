#include "recorder/stack_windows.h"

// A window shrinks only at the end of a round. The first is short, as a trial's samples are dear.
#define WALKS_IN_A_TRIAL 4
// A rare deep stack that a shrunken window cuts is then under 1% of the samples.
#define WALKS_IN_A_ROUND 4096

static size_t with_margin(size_t chunks)
{
    return MIN(MAX(chunks + chunks / 2, STACK_WINDOW_CHUNKS), MAX_STACK_CHUNKS);
}

// Frame pointers may have led on beyond the copy, which is cheaper than a wider one.
static size_t chunks_climbed(const struct stack_part *copy, const struct user_stack *stack)
{
    uint64_t chunks = 0;
    if (stack->depth)
        chunks = (stack->frames[stack->depth - 1].sp - copy->address) / STACK_CHUNK_SIZE + 1;
    return chunks <= copy->chunks + 1 ? chunks : 0;
}

size_t stack_window_learn(struct window_notes *notes, const struct sample_record *record,
                          const struct user_stack *stack)
{
    size_t copied = record->parts[0].chunks, before = notes->chunks;
    if (stack->ending != STACK_BEYOND_COPY)
        notes->deepest = MAX(notes->deepest, chunks_climbed(&record->parts[0], stack));
    // A smaller copy was taken before the last change, or reached the end of its mapping.
    bool is_cut = stack->ending == STACK_BEYOND_COPY && !notes->is_futile &&
                  copied >= (before ?: TRIAL_WINDOW_CHUNKS);
    if (is_cut) {
        notes->is_futile = copied == MAX_STACK_CHUNKS;
        notes->was_cut = !notes->is_futile;
        notes->chunks =
            notes->is_futile ? with_margin(notes->deepest) : MIN(2 * copied, MAX_STACK_CHUNKS);
    } else if (++notes->walks == (before ? WALKS_IN_A_ROUND : WALKS_IN_A_TRIAL)) {
        *notes =
            (struct window_notes){.chunks = notes->was_cut ? before : with_margin(notes->deepest)};
    }
    // Another process may have taken the slot.
    return notes->chunks != before || record->flags & SAMPLE_ON_TRIAL ? notes->chunks : 0;
}
