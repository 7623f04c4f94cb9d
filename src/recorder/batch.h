// Samples that are unwound and counted, but not yet named: ids from a location table, and counts.
// The thread that drains fills a batch, and then hands it to the one that names.
#pragma once

#include "event_types.h"
#include "process/labels.h"
#include "recorder/location_table.h"
#include "runtime/own_labels.h"
#include "sample_record.h"

// A region that the batch has frames in.
struct batch_region {
    struct region_key key;
    uint64_t start; // where it was first seen
    char *path;
    struct build_id build_id;
    struct open_file *file; // may be NULL
    pid_t pid;
    uint64_t program_samples; // of processes whose executable this is
};

// Who took a sample.
struct batch_thread {
    struct process_labels *labels;
    pid_t pid, tid;
    char comm[TASK_NAME_SIZE], name[TASK_NAME_SIZE];
};

struct batch_sample {
    uint64_t tag;
    uint32_t stack, thread;
    uint64_t own_labels; // 0 for none, or else 1 + their id in the batch
};

struct batch_values {
    int64_t values[MAX_SAMPLE_VALUES];
};

// As a profile_moment.
struct batch_moment {
    uint64_t time; // monotonic
    int64_t span, count, value;
    uint64_t goroutine; // as in the sample's record
    uint32_t sample;
};

struct batch_reading {
    uint64_t time;
    struct thread_clocks clocks;
    uint32_t unsampled[WAIT_STATE_COUNT]; // samples of the thread, without values
};

struct batch {
    struct location_table *locations;
    uint32_t location_count; // all ids in `stacks` are below this
    size_t locations_memory; // when the batch began
    VEC(struct batch_region) regions;
    VEC(uint32_t) region_numbers; // by a region's id: 1 + its index in `regions`, or 0
    struct intern stacks;         // ids of locations, leaf first
    struct intern threads;        // struct batch_thread
    struct intern own_labels;     // the bytes of struct own_labels
    struct intern samples;        // struct batch_sample
    VEC(struct batch_values) values;
    uint64_t dropped_labels; // by the limits of struct own_labels
    VEC(struct batch_moment) moments;
    uint64_t ends_at; // what comes later is cut off; 0 for no end
    // Once there are too many moments, those of a sample are joined within a step.
    int64_t moment_step;
    VEC(uint32_t) latest_moments; // two for each sample, an instant and a span: 1 + index, or 0
    VEC(struct batch_reading) readings;
    VEC(struct sample_note) slow_calls;
};

// Takes a reference of its own.
struct batch *batch_new(struct location_table *locations);
// Accepts NULL.
void batch_free(struct batch *batch);
DEFINE_CLEANUP(struct batch *, batch_free)
// With what its location table has gained meanwhile.
size_t batch_memory(const struct batch *batch);

// Returns the region's id in the location table.
uint32_t batch_add_region(struct batch *batch, struct mapping *mapping, pid_t pid);
// These return a sample's id. The regions of the frames have been added. `own` may be NULL.
uint32_t batch_add_sample(struct batch *batch, const struct sample_record *record,
                          struct process_labels *labels, const struct own_labels *own,
                          const uint32_t *frames, size_t depth);
// Its values are zero.
uint32_t batch_add_stack(struct batch *batch, const struct batch_thread *thread,
                         const uint32_t *frames, size_t depth);
uint32_t batch_add_labelled_stack(struct batch *batch, const struct batch_thread *thread,
                                  const struct own_labels *own, const uint32_t *frames,
                                  size_t depth);
// The same, with one frame that is only a name.
uint32_t batch_add_named_sample(struct batch *batch, const struct batch_thread *thread,
                                const char *name);
// The waiter's sample, with the waker's frames on top of its own.
uint32_t batch_add_woken(struct batch *batch, uint32_t waiter, uint32_t waker);
// For a record with a thread's clocks.
void batch_add_reading(struct batch *batch, const struct sample_record *record,
                       struct process_labels *labels);
// The id of a location that is only a name.
uint32_t batch_add_name(struct batch *batch, const char *name);
uint32_t batch_intern_sample(struct batch *batch, const struct batch_sample *sample);
// Adds a moment, and its count and value to its sample.
void batch_add_moment(struct batch *batch, struct batch_moment moment);

// Copies samples, without their values. `stacks` has a zero for each stack of `from` at first, and
// is kept from call to call.
uint32_t batch_copy_sample(struct batch *to, const struct batch *from, uint32_t sample,
                           uint32_t *stacks);

// The index in `regions` of one that has been added.
static inline uint32_t batch_region_index(const struct batch *batch, uint32_t id)
{
    return batch->region_numbers.items[id] - 1;
}

static inline const struct batch_sample *batch_sample(const struct batch *batch, uint32_t id)
{
    return intern_bytes(&batch->samples, id);
}

static inline const struct batch_thread *batch_thread(const struct batch *batch, uint32_t id)
{
    return intern_bytes(&batch->threads, id);
}

// For own_labels_next().
static inline struct reader batch_own_labels(const struct batch *batch,
                                             const struct batch_sample *sample)
{
    uint32_t id = sample->own_labels - 1;
    return sample->own_labels ? reader_of(intern_bytes(&batch->own_labels, id),
                                          intern_size(&batch->own_labels, id))
                              : (struct reader){0};
}

static inline const uint32_t *batch_stack(const struct batch *batch, uint32_t id, size_t *depth)
{
    *depth = intern_size(&batch->stacks, id) / sizeof(uint32_t);
    return intern_bytes(&batch->stacks, id);
}
