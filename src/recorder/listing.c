#include "recorder/listing.h"

#include "recorder/process_notes.h"

struct listing {
    struct labeler *labeler;
    struct kernel_namer *kernel_namer;
    uint32_t frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES + MAX_RUNTIME_FRAMES + 2];
};

struct listing *listing_new(struct kernel_namer *kernel_namer)
{
    struct listing *listing = NEW(struct listing);
    listing->labeler = labeler_new();
    listing->kernel_namer = kernel_namer;
    return listing;
}

void listing_free(struct listing *listing)
{
    if (!listing)
        return;
    labeler_free(listing->labeler);
    free(listing);
}

// Lists the runtimes' frames at a position, and returns whether they replace the native one.
static bool list_edits(struct listing *listing, struct batch *batch,
                       const struct stack_edits *edits, size_t position, size_t *next,
                       size_t *depth)
{
    bool replaces = false;
    for (; *next < edits->list.count; ++*next) {
        const struct stack_edit *edit = &edits->list.items[*next];
        if (edit->position > position)
            break;
        replaces |= edit->replaces;
        if (edit->location != INTERN_NONE)
            listing->frames[(*depth)++] = batch_add_runtime_frame(batch, edit->location);
    }
    return replaces;
}

// Returns the depth of `listing->frames`.
static size_t list_frames(struct listing *listing, struct batch *batch,
                          const struct unwound_sample *unwound)
{
    const struct sample *sample = unwound->sample;
    const struct user_stack *stack = unwound->stack;
    uint32_t *frames = listing->frames, program_region = REGION_KERNEL;
    size_t depth = 0, next_edit = 0;
    int64_t leaf_shift = sample->record->weight.leaf_shift;
    for (; depth < sample->kernel_depth; depth++) {
        uint64_t address = sample->kernel_frames[depth] + (depth ? -1 : leaf_shift);
        frames[depth] =
            batch_add_frame(batch, REGION_KERNEL,
                            kernel_namer_pin(listing->kernel_namer, address, sample->record->time));
    }
    if (sample->is_kernel_stack_cut && stack->depth)
        frames[depth++] = batch_add_frame(batch, REGION_TRUNCATED, 0);
    for (size_t i = 0; i < stack->depth; i++) {
        if (list_edits(listing, batch, unwound->edits, i, &next_edit, &depth))
            continue;
        const struct unwind_frame *frame = &stack->frames[i];
        struct mapping *mapping = frame->mapping;
        uint32_t region = batch_add_region(batch, mapping, unwound->process->thread);
        bool is_jit = mapping->backing->kind == BACKING_ANONYMOUS;
        uint64_t address = frame->address + (depth ? 0 : leaf_shift);
        frames[depth++] =
            batch_add_frame(batch, region, is_jit ? address : mapping_offset_of(mapping, address));
        if (mapping->backing == unwound->process->exe)
            program_region = region;
    }
    list_edits(listing, batch, unwound->edits, SIZE_MAX, &next_edit, &depth);
    if (program_region != REGION_KERNEL)
        batch->regions.items[program_region].program_samples++;
    if (stack->ending != STACK_WHOLE)
        frames[depth++] = batch_add_frame(batch, REGION_TRUNCATED, 0);
    return depth;
}

uint32_t listing_add(struct listing *listing, struct batch *batch,
                     const struct unwound_sample *unwound)
{
    const struct sample_record *record = unwound->sample->record;
    struct process_notes *notes = unwound->process->notes;
    process_notes_label(unwound->process, record, listing->labeler);
    struct memo *owner = &notes->owners[unwound->sample->source];
    if (owner->epoch != batch->epoch)
        *owner = (struct memo){batch->epoch, batch_add_owner(batch, record->pid, notes->labels)};
    size_t depth = list_frames(listing, batch, unwound);
    return batch_add_sample(batch, record, owner->value, listing->frames, depth);
}
