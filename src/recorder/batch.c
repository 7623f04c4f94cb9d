#include "recorder/batch.h"

#include "base/text.h"

// All JIT code is one region, which covers every user address but the first page.
#define JIT_START 0x1000
#define JIT_SIZE ((1ULL << 56) - JIT_START)

struct batch *batch_new(uint32_t epoch)
{
    struct batch *batch = NEW(struct batch);
    batch->epoch = epoch;
    frame_table_init(&batch->runtime_frames, epoch);
    return batch;
}

void batch_free(struct batch *batch)
{
    VEC_FOREACH (region, &batch->regions) {
        free(region->path);
        open_file_unref(region->file);
    }
    vec_free(&batch->regions);
    VEC_FOREACH (owner, &batch->owners)
        process_labels_unref(owner->labels);
    vec_free(&batch->owners);
    vec_free(&batch->values);
    intern_free(&batch->region_keys);
    intern_free(&batch->frames);
    frame_table_free(&batch->runtime_frames);
    vec_free(&batch->frame_of_location);
    intern_free(&batch->stacks);
    intern_free(&batch->samples);
    free(batch);
}

size_t batch_memory(const struct batch *batch)
{
    return intern_memory(&batch->frames) + intern_memory(&batch->stacks) +
           intern_memory(&batch->samples) + frame_table_memory(&batch->runtime_frames) +
           batch->regions.capacity * sizeof(struct batch_region);
}

uint32_t batch_add_frame(struct batch *batch, uint64_t region, uint64_t offset)
{
    struct batch_frame frame = {offset, region};
    return intern_add(&batch->frames, &frame, sizeof(frame));
}

uint32_t batch_add_runtime_frame(struct batch *batch, uint32_t location)
{
    while (batch->frame_of_location.count <= location)
        vec_push(&batch->frame_of_location, INTERN_NONE);
    uint32_t *frame = &batch->frame_of_location.items[location];
    if (*frame == INTERN_NONE)
        *frame = batch_add_frame(batch, REGION_RUNTIME, location);
    return *frame;
}

uint32_t batch_add_region(struct batch *batch, struct mapping *mapping, pid_t pid)
{
    if (mapping->memo.epoch == batch->epoch)
        return mapping->memo.value;
    const struct object *object = mapping->object;
    const struct backing *backing = mapping->backing;
    bool is_jit = backing->kind == BACKING_ANONYMOUS;
    struct region_key key = {
        .object_id = object ? object->id : 0,
        .backing_id = object ? 0 : backing->key,
        .offset = is_jit ? JIT_START : mapping->offset,
        .size = is_jit ? JIT_SIZE : mapping->end - mapping->start,
    };
    uint32_t id = intern_add(&batch->region_keys, &key, sizeof(key));
    if (id == batch->regions.count)
        vec_push(&batch->regions, {.start = is_jit ? JIT_START : mapping->start,
                                   .path = xstrndup(backing->path, backing_name_length(backing))});
    struct batch_region *region = &batch->regions.items[id];
    region->pid = pid;
    if (object)
        region->build_id = object->facts.build_id;
    if (object && object->file && !object_is_set_aside(object) && !region->file)
        region->file = open_file_ref(object->file);
    // A later sample of this batch may find the file usable again.
    if (region->file || !object)
        mapping->memo = (struct memo){batch->epoch, id};
    return id;
}

uint32_t batch_add_owner(struct batch *batch, pid_t pid, struct process_labels *labels)
{
    vec_push(&batch->owners, {.pid = pid, .labels = process_labels_ref(labels)});
    return batch->owners.count - 1;
}

uint32_t batch_intern_sample(struct batch *batch, const struct batch_sample *sample)
{
    uint32_t id = intern_add(&batch->samples, sample, sizeof(*sample));
    if (id == batch->values.count)
        vec_push(&batch->values, {{0}});
    return id;
}

uint32_t batch_add_sample(struct batch *batch, const struct sample_record *record, uint32_t owner,
                          const uint32_t *frames, size_t depth)
{
    struct batch_sample sample = {
        .tag = record->weight.tag,
        .stack = intern_add(&batch->stacks, frames, depth * sizeof(*frames)),
        .owner = owner,
    };
    text_copy(sample.comm, sizeof(sample.comm), record->comm);
    text_copy(sample.thread_name, sizeof(sample.thread_name), record->thread_name);
    uint32_t id = batch_intern_sample(batch, &sample);
    for (size_t i = 0; i < ARRAY_SIZE(record->weight.values); i++)
        batch->values.items[id].values[i] += record->weight.values[i];
    return id;
}
