#include "recorder/listing.h"

#include <stdio.h>

#include "recorder/process_notes.h"

// Of the location table, which then starts afresh with the next profile, or at twice this at once.
// For the daemon that is about 22,000 places at a scale of 1; a recording's profile holds all its
// places anyway.
#define CONTINUOUS_TABLE_MEMORY (768 * KIB)
#define RECORDING_TABLE_MEMORY (12 * MIB)
#define MAX_FRAMES (MAX_KERNEL_FRAMES + MAX_USER_FRAMES + MAX_RUNTIME_FRAMES + 2)

struct listing {
    struct labeler *labeler;
    struct errand_runner *errands;
    bool is_continuous;
    struct kernel_namer *kernel_namer;
    struct location_table *locations;
    size_t max_table_memory;
    struct process_labels *no_labels; // for samples that only lend their stacks to others

    // The sample in hand.
    __u64 pinned[MAX_KERNEL_FRAMES];
    struct location frames[MAX_FRAMES];
    uint32_t ids[MAX_FRAMES];
};

struct listing *listing_new(const struct recorder_settings *settings,
                            struct kernel_namer *kernel_namer, struct errand_runner *errands)
{
    struct listing *listing = NEW(struct listing);
    listing->labeler = labeler_new(errands, recorder_given_host(settings));
    listing->errands = errands;
    listing->is_continuous = settings->continuous;
    listing->kernel_namer = kernel_namer;
    listing->locations = location_table_new(1);
    label_list list = {0};
    label_list_set(&list, SERVICE_LABEL, KERNEL_SERVICE);
    listing->no_labels = process_labels_new(&list, false);
    listing->max_table_memory = settings->continuous
                                    ? CONTINUOUS_TABLE_MEMORY * recorder_cache_scale(settings)
                                    : RECORDING_TABLE_MEMORY;
    return listing;
}

void listing_free(struct listing *listing)
{
    if (!listing)
        return;
    labeler_free(listing->labeler);
    location_table_unref(listing->locations);
    process_labels_unref(listing->no_labels);
    free(listing);
}

static void replace_table_past(struct listing *listing, size_t memory)
{
    struct location_table *old = listing->locations;
    if (location_table_memory(old) > memory) {
        listing->locations = location_table_new(old->epoch % UINT32_MAX + 1);
        location_table_unref(old);
    }
}

void listing_begin_profile(struct listing *listing)
{
    replace_table_past(listing, listing->max_table_memory);
}

struct batch *listing_new_batch(struct listing *listing)
{
    replace_table_past(listing, 2 * listing->max_table_memory);
    return batch_new(listing->locations);
}

struct sample listing_pin(struct listing *listing, const struct sample *sample)
{
    const struct sample_record *record = sample->record;
    for (size_t i = 0; i < sample->kernel_depth; i++) {
        uint64_t address = sample->kernel_frames[i] + (i ? -1 : record->weight.leaf_shift);
        listing->pinned[i] = kernel_namer_pin(listing->kernel_namer, address, record->time);
    }
    struct sample pinned = *sample;
    pinned.kernel_frames = listing->pinned;
    return pinned;
}

static struct location *list_edit(struct batch *batch, const struct stack_edits *edits,
                                  const struct stack_edit *edit, struct location *out)
{
    if (edit->location != INTERN_NONE)
        *out++ = (struct location){
            .offset = location_table_add_runtime(batch->locations, edits->table, edit->location),
            .region = REGION_RUNTIME};
    return out;
}

// The native frames, with the runtimes' in their places.
static struct location *list_user_frames(struct batch *batch, const struct unwound_sample *unwound,
                                         int64_t leaf_shift, struct location *first)
{
    const struct stack_edits *edits = unwound->edits;
    const struct process *process = unwound->process;
    const struct mapping *known = NULL; // most frames lie in the mapping of the one before
    struct location *out = first;
    uint32_t region = 0, program_region = REGION_KERNEL;
    uint64_t bias = 0;
    size_t next_edit = 0, edit_count = edits->list.count, depth = unwound->stack->depth;
    const struct mapping *hidden =
        leaf_shift == LEAF_FILE_HIDDEN && depth ? unwound->stack->frames[0].mapping : NULL;
    for (size_t i = 0; i < depth; i++) {
        bool is_replaced = hidden && unwound->stack->frames[i].mapping == hidden;
        for (; next_edit < edit_count && edits->list.items[next_edit].position <= i; next_edit++) {
            is_replaced |= edits->list.items[next_edit].replaces;
            out = list_edit(batch, edits, &edits->list.items[next_edit], out);
        }
        if (is_replaced)
            continue;
        const struct unwind_frame *frame = &unwound->stack->frames[i];
        if (frame->mapping != known) {
            known = frame->mapping;
            region = batch_add_region(batch, frame->mapping, process->thread);
            bias = known->backing->kind == BACKING_ANONYMOUS ? 0 : mapping_offset_of(known, 0);
            program_region = known->backing == process->exe ? region : program_region;
        }
        uint64_t address = frame->address + (out == first && !hidden ? leaf_shift : 0);
        *out++ = (struct location){.offset = address + bias, .region = region};
    }
    for (; next_edit < edit_count; next_edit++)
        out = list_edit(batch, edits, &edits->list.items[next_edit], out);
    if (program_region != REGION_KERNEL)
        batch->regions.items[batch_region_index(batch, program_region)].program_samples++;
    return out;
}

uint64_t listing_prepare(struct listing *listing, struct process *process,
                         const struct sample_record *record)
{
    return process_notes_label(process, record, listing->labeler);
}

static struct location *list_kernel_frames(const struct sample *sample, struct location *out)
{
    for (size_t i = 0; i < sample->kernel_depth; i++)
        *out++ = (struct location){.offset = sample->kernel_frames[i], .region = REGION_KERNEL};
    return out;
}

uint32_t listing_add_outsider(struct listing *listing, struct batch *batch,
                              const struct sample *sample)
{
    size_t depth = list_kernel_frames(sample, listing->frames) - listing->frames;
    location_table_add_all(batch->locations, listing->frames, listing->ids, depth);
    const char *name = sample->is_of_interrupt ? "interrupt"
                       : *sample->record->comm ? sample->record->comm
                                               : "another process";
    char frame[TASK_NAME_SIZE + sizeof("[]")];
    snprintf(frame, sizeof(frame), "[%.*s]", TASK_NAME_SIZE, name);
    listing->ids[depth] = batch_add_name(batch, frame);
    return batch_add_stack(batch, &(struct batch_thread){.labels = listing->no_labels},
                           listing->ids, depth + 1);
}

uint64_t listing_prepare_chosen(struct listing *listing, struct process *process,
                                const struct sample_record *record)
{
    uint64_t ticket = context_watch_attend(&process_notes_of(process)->context, process, record,
                                           listing->errands, listing->is_continuous);
    return listing_prepare(listing, process, record) ?: ticket;
}

uint32_t listing_add(struct listing *listing, struct batch *batch,
                     const struct unwound_sample *unwound)
{
    const struct sample *sample = unwound->sample;
    const struct sample_record *record = sample->record;
    const struct location cut = {.region = REGION_TRUNCATED};
    struct location *out = list_kernel_frames(sample, listing->frames);
    if (sample->is_kernel_stack_cut && unwound->stack->depth)
        *out++ = cut;
    out = list_user_frames(batch, unwound, out == listing->frames ? record->weight.leaf_shift : 0,
                           out);
    if (unwound->stack->ending != STACK_WHOLE)
        *out++ = cut;
    size_t depth = out - listing->frames;
    location_table_add_all(batch->locations, listing->frames, listing->ids, depth);

    listing_prepare(listing, unwound->process, record);
    const struct process_notes *notes = unwound->process->notes;
    return batch_add_sample(batch, record, notes->labels, &unwound->edits->labels, listing->ids,
                            depth);
}
