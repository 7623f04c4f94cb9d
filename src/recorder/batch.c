#include "recorder/batch.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/kind.h"
#include "profile/moments.h"

// A batch is taken long before it has this many, unless naming is stuck. Then they get coarser.
#define MAX_MOMENTS (128 * KIB)
// With every so many more, the step doubles.
#define MOMENTS_FOR_EACH_STEP (8 * KIB)
#define MAX_STEP_DOUBLINGS 30

struct batch *batch_new(struct location_table *locations)
{
    struct batch *batch = NEW(struct batch);
    batch->locations = location_table_ref(locations);
    batch->locations_memory = location_table_memory(locations);
    return batch;
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    VEC_FOREACH (region, &batch->regions) {
        free(region->path);
        open_file_unref(region->file);
    }
    for (size_t i = 0; i < intern_count(&batch->threads); i++)
        process_labels_unref(batch_thread(batch, i)->labels);
    vec_free(&batch->regions);
    vec_free(&batch->region_numbers);
    vec_free(&batch->values);
    vec_free(&batch->moments);
    vec_free(&batch->latest_moments);
    vec_free(&batch->readings);
    vec_free(&batch->slow_calls);
    intern_free(&batch->stacks);
    intern_free(&batch->threads);
    intern_free(&batch->own_labels);
    intern_free(&batch->samples);
    location_table_unref(batch->locations);
    free(batch);
}

size_t batch_memory(const struct batch *batch)
{
    return location_table_memory(batch->locations) - batch->locations_memory +
           intern_memory(&batch->stacks) + intern_memory(&batch->threads) +
           intern_memory(&batch->own_labels) + intern_memory(&batch->samples) +
           batch->values.capacity * sizeof(struct batch_values) +
           batch->moments.capacity * sizeof(struct batch_moment) +
           batch->readings.capacity * sizeof(struct batch_reading) +
           batch->slow_calls.capacity * sizeof(struct sample_note) +
           batch->regions.capacity * sizeof(struct batch_region);
}

// A new one has only its key.
static struct batch_region *region_of(struct batch *batch, uint32_t id)
{
    if (id >= batch->region_numbers.count)
        vec_pad_with_zeros(&batch->region_numbers, intern_count(&batch->locations->regions));
    if (!batch->region_numbers.items[id]) {
        const struct region_key *key = intern_bytes(&batch->locations->regions, id);
        vec_push(&batch->regions, {.key = *key});
        batch->region_numbers.items[id] = batch->regions.count;
    }
    return &batch->regions.items[batch_region_index(batch, id)];
}

uint32_t batch_add_region(struct batch *batch, struct mapping *mapping, pid_t pid)
{
    uint32_t id = location_table_region_of(batch->locations, mapping);
    struct batch_region *region = region_of(batch, id);
    region->pid = pid;
    if (!region->path) {
        const struct backing *backing = mapping->backing;
        region->start = backing->kind == BACKING_ANONYMOUS ? JIT_START : mapping->start;
        region->path = xstrndup(backing->path, backing_name_length(backing));
    }
    // A later sample may find the file read, or usable again.
    const struct object *object = mapping->object;
    if (object && !region->build_id.size)
        region->build_id = object->facts.build_id;
    if (object && !region->file && object->file && !object_is_set_aside(object))
        region->file = open_file_ref(object->file);
    return id;
}

static uint32_t add_thread(struct batch *batch, const struct batch_thread *thread)
{
    size_t known = intern_count(&batch->threads);
    uint32_t id = intern_add_record(&batch->threads, thread, sizeof(*thread));
    if (id == known)
        process_labels_ref(thread->labels);
    return id;
}

static uint32_t intern_stack(struct batch *batch, const uint32_t *frames, size_t depth)
{
    batch->location_count = batch->locations->count;
    return intern_add_record(&batch->stacks, frames, depth * sizeof(*frames));
}

static uint64_t intern_own_labels(struct batch *batch, const void *bytes, size_t size)
{
    return size ? 1 + intern_add_record(&batch->own_labels, bytes, size) : 0;
}

// This thread must not stop to sort, so a moment can only join the latest of its sample.
static void add_coarse_moment(struct batch *batch, struct batch_moment moment)
{
    size_t doublings = (batch->moments.count - MAX_MOMENTS) / MOMENTS_FOR_EACH_STEP;
    int64_t step = (int64_t)MILLISECOND << MIN(doublings, MAX_STEP_DOUBLINGS);
    vec_pad_with_zeros(&batch->latest_moments, 2 * batch->values.count);
    uint32_t *latest = &batch->latest_moments.items[2 * moment.sample + (moment.span != 0)];
    struct batch_moment *into = *latest ? &batch->moments.items[*latest - 1] : NULL;
    if (into && llabs((int64_t)(moment.time - into->time)) + moment.span <= step) {
        into->span += moment.span;
        into->count += moment.count;
        into->value += moment.value;
        batch->moment_step = step;
    } else {
        vec_push(&batch->moments, moment);
        *latest = batch->moments.count;
    }
}

void batch_add_moment(struct batch *batch, struct batch_moment moment)
{
    if (batch->ends_at && moment.time >= batch->ends_at)
        return;
    if (batch->ends_at && moment.time + moment.span > batch->ends_at) {
        int64_t span = (int64_t)(batch->ends_at - moment.time);
        moment.value = moment_share(moment.value, span, moment.span);
        moment.span = span;
    }
    batch->values.items[moment.sample].values[0] += moment.count;
    batch->values.items[moment.sample].values[1] += moment.value;
    if (batch->moments.count < MAX_MOMENTS)
        vec_push(&batch->moments, moment);
    else
        add_coarse_moment(batch, moment);
}

uint32_t batch_intern_sample(struct batch *batch, const struct batch_sample *sample)
{
    uint32_t id = intern_add_record(&batch->samples, sample, sizeof(*sample));
    if (id == batch->values.count)
        vec_push(&batch->values, {{0}});
    return id;
}

static struct batch_thread thread_of(const struct sample_record *record,
                                     struct process_labels *labels)
{
    struct batch_thread thread = {.labels = labels, .pid = record->pid, .tid = record->tid};
    text_copy(thread.comm, sizeof(thread.comm), record->comm);
    text_copy(thread.name, sizeof(thread.name), record->thread_name);
    return thread;
}

uint32_t batch_add_sample(struct batch *batch, const struct sample_record *record,
                          struct process_labels *labels, const struct own_labels *own,
                          const uint32_t *frames, size_t depth)
{
    const struct sample_weight *weight = &record->weight;
    struct batch_thread thread = thread_of(record, labels);
    // What is held outlasts the request, and would be carried along once for each.
    own = KINDS[record->source].has_levels ? NULL : own;
    batch->dropped_labels += own ? own->dropped : 0;
    struct batch_sample sample = {.tag = weight->tag,
                                  .stack = intern_stack(batch, frames, depth),
                                  .thread = add_thread(batch, &thread),
                                  .own_labels =
                                      own ? intern_own_labels(batch, own->bytes, own->size) : 0};
    uint32_t id = batch_intern_sample(batch, &sample);
    if (KINDS[record->source].has_levels) {
        for (size_t i = 0; i < MAX_SAMPLE_VALUES; i++)
            batch->values.items[id].values[i] += weight->values[i];
    } else if (!weight->open_id) {
        batch_add_moment(batch, (struct batch_moment){.time = record->time,
                                                      .count = weight->values[0],
                                                      .value = weight->values[1],
                                                      .goroutine = record->goroutine,
                                                      .sample = id});
    }
    return id;
}

uint32_t batch_add_labelled_stack(struct batch *batch, const struct batch_thread *thread,
                                  const struct own_labels *own, const uint32_t *frames,
                                  size_t depth)
{
    struct batch_sample sample = {.stack = intern_stack(batch, frames, depth),
                                  .thread = add_thread(batch, thread),
                                  .own_labels =
                                      own ? intern_own_labels(batch, own->bytes, own->size) : 0};
    return batch_intern_sample(batch, &sample);
}

uint32_t batch_add_stack(struct batch *batch, const struct batch_thread *thread,
                         const uint32_t *frames, size_t depth)
{
    return batch_add_labelled_stack(batch, thread, NULL, frames, depth);
}

uint32_t batch_add_name(struct batch *batch, const char *name)
{
    struct frame_table *frames = location_table_runtime_frames(batch->locations);
    struct runtime_frame frame = {.function = &(struct runtime_function){.name = name}};
    return location_table_add_runtime(batch->locations, frames, frame_table_add(frames, &frame, 1));
}

uint32_t batch_add_named_sample(struct batch *batch, const struct batch_thread *thread,
                                const char *name)
{
    return batch_add_stack(batch, thread, &(uint32_t){batch_add_name(batch, name)}, 1);
}

uint32_t batch_add_woken(struct batch *batch, uint32_t waiter, uint32_t waker)
{
    struct batch_sample sample = *batch_sample(batch, waiter);
    size_t depth, waker_depth;
    const uint32_t *frames = batch_stack(batch, sample.stack, &depth);
    const uint32_t *wakers = batch_stack(batch, batch_sample(batch, waker)->stack, &waker_depth);
    AUTO_VEC(uint32_t) both = {0};
    vec_append(&both, wakers, waker_depth);
    vec_push(&both, batch_add_name(batch, PROFILE_WAKER_FRAME));
    vec_append(&both, frames, depth);
    sample.stack = intern_stack(batch, both.items, both.count);
    return batch_intern_sample(batch, &sample);
}

void batch_add_reading(struct batch *batch, const struct sample_record *record,
                       struct process_labels *labels)
{
    struct batch_thread thread = thread_of(record, labels);
    struct batch_sample sample =
        *batch_sample(batch, batch_add_named_sample(batch, &thread, PROFILE_UNSAMPLED_FRAME));
    struct batch_reading reading = {.time = record->time, .clocks = record->weight.clocks};
    for (sample.tag = 0; sample.tag < WAIT_STATE_COUNT; sample.tag++)
        reading.unsampled[sample.tag] = batch_intern_sample(batch, &sample);
    vec_push(&batch->readings, reading);
}

static uint32_t copy_region(struct batch *to, const struct batch *from, uint32_t id)
{
    const struct batch_region *original = &from->regions.items[batch_region_index(from, id)];
    if (to->locations != from->locations)
        id = location_table_add_region(to->locations, &original->key);
    struct batch_region *region = region_of(to, id);
    if (!region->path) {
        *region = *original;
        region->path = xstrdup(original->path);
        region->file = original->file ? open_file_ref(original->file) : NULL;
        region->program_samples = MIN(original->program_samples, 1);
    }
    return id;
}

static uint32_t copy_stack(struct batch *to, const struct batch *from, uint32_t id)
{
    size_t depth;
    const uint32_t *original = batch_stack(from, id, &depth);
    AUTO_FREE uint32_t *frames = xcalloc(depth, sizeof(*frames));
    for (size_t i = 0; i < depth; i++) {
        uint32_t region = location_table_get(from->locations, original[i])->region;
        if (region < REGION_RUNTIME)
            region = copy_region(to, from, region);
        frames[i] = location_table_copy(to->locations, from->locations, original[i], region);
    }
    return intern_stack(to, frames, depth);
}

uint32_t batch_copy_sample(struct batch *to, const struct batch *from, uint32_t sample,
                           uint32_t *stacks)
{
    struct batch_sample copy = *batch_sample(from, sample);
    if (!stacks[copy.stack])
        stacks[copy.stack] = copy_stack(to, from, copy.stack) + 1;
    copy.stack = stacks[copy.stack] - 1;
    copy.thread = add_thread(to, batch_thread(from, copy.thread));
    struct reader own = batch_own_labels(from, &copy);
    copy.own_labels = intern_own_labels(to, own.data, own.size);
    return batch_intern_sample(to, &copy);
}
