#include "runtime/beam/frames.h"

#include "runtime/beam/places.h"

// More than a recipe has room for.
#define MAX_BEAM_FRAMES 2800
#define WORD 8

struct frame {
    uint64_t slot, address;
    uint32_t location; // INTERN_NONE for an address that is in no function
};

struct frames {
    size_t count;
    struct beam_exit exit; // of the first
    uint64_t bottom;       // the slot that ends the stack, if it was reached
    struct frame list[MAX_BEAM_FRAMES];
};

bool beam_read_head(struct recipe_output *output, enum beam_convention convention,
                    struct beam_head *head)
{
    *head = (struct beam_head){.convention = convention};
    if (!reader_left(&output->reader))
        return false;
    head->place = reader_u64(&output->reader);
    if (head->place == BEAM_LOST)
        return true;
    head->process = reader_u64(&output->reader);
    head->top = reader_u64(&output->reader);
    head->top_word = reader_u64(&output->reader);
    if (convention == BEAM_IN_RSP && head->place != BEAM_IN_DIRTY_CALL) {
        struct reader section = recipe_read_section(output);
        head->thread_top_address = reader_u64(&section);
        head->thread_top = recipe_read_bytes(&section);
    }
    return !output->reader.failed;
}

// Returns false at the end.
static bool read_frame(struct recipe_output *output, struct frame_table *table,
                       enum beam_convention convention, struct frames *frames)
{
    struct reader *reader = &output->reader;
    uint64_t slot = reader_u64(reader);
    if (!reader_left(reader)) {
        frames->bottom = output->is_whole ? slot : 0;
        return false;
    }
    struct beam_address found = beam_read_address(output, table, convention, !frames->count);
    if (frames->count == MAX_BEAM_FRAMES)
        reader->failed = true;
    if (reader->failed)
        return false;
    if (!frames->count)
        frames->exit = found.exit;
    if (frames->count || found.location != INTERN_NONE)
        frames->list[frames->count++] = (struct frame){slot, found.address, found.location};
    return true;
}

// Returns the index of the innermost frame's caller, or 0 if that is in doubt.
static size_t skip_stale(const struct frames *frames, const struct beam_head *head)
{
    uint64_t own_slot = frames->list[0].slot;
    // A function has filled its frame before it calls another. Shared routines may come earlier,
    // but only with %rsp are their return addresses on this stack.
    bool is_calling = head->convention != BEAM_IN_RSP && own_slot == head->top;
    if (frames->count == 1 || head->place == BEAM_IN_DIRTY_CALL || is_calling)
        return 1;
    // The caller is in the link register, so there is no frame.
    if (frames->list[1].slot < head->top)
        return 1;
    uint64_t top = own_slot ? own_slot + WORD : head->top;
    // With +JPperf, a shared routine may have pushed the function's frame pointer.
    uint64_t fp = own_slot == head->top + WORD ? head->top_word : head->fp;
    uint64_t base = frames->exit.base == BEAM_EXIT_FROM_TOP  ? top
                    : frames->exit.base == BEAM_EXIT_FROM_FP ? fp
                                                             : 0;
    uint64_t slot = base + (int32_t)frames->exit.offset;
    size_t i = 1;
    while (i < frames->count && frames->list[i].slot < slot)
        i++;
    // A frame pointer may lie in between.
    uint64_t gap = (i < frames->count ? frames->list[i].slot : frames->bottom) - slot;
    return base && gap <= (head->convention == BEAM_IN_RSP ? WORD : 0) ? i : 0;
}

bool beam_read_frames(struct recipe_output *output, const struct beam_head *head,
                      struct stack_edits *edits, size_t position)
{
    struct frames frames;
    frames.count = frames.bottom = 0;
    while (read_frame(output, edits->table, head->convention, &frames))
        continue;
    if (!frames.count)
        return output->is_whole && !output->reader.failed;
    // The frame above it belongs to a function that was not found.
    if (head->convention != BEAM_IN_RSP && frames.list[0].slot > head->top)
        return false;
    stack_edits_insert(edits, position, frames.list[0].location);
    size_t caller = skip_stale(&frames, head);
    if (!caller && output->is_whole) {
        output->is_whole = false;
        edits->why_cut = "an Erlang function's code did not tell the size of its frame, which may "
                         "hold old return addresses";
    }
    // Recursion is how Erlang loops, so a run of calls from one place is one frame.
    uint64_t last = frames.list[0].slot ? frames.list[0].address : 0;
    for (size_t i = caller; caller && i < frames.count; i++) {
        const struct frame *frame = &frames.list[i];
        if (frame->address == last || frame->location == INTERN_NONE)
            continue;
        stack_edits_insert(edits, position, frame->location);
        last = frame->address;
    }
    return true;
}
