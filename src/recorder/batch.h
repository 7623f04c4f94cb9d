// Samples that are unwound and counted, but not yet named. A batch stands alone, so the thread that
// drains can hand it to the one that names.
#pragma once

#include "base/intern.h"
#include "process/address_space.h"
#include "process/labels.h"
#include "runtime/frames.h"
#include "sample_record.h"

// In place of a region's index.
#define REGION_RUNTIME (UINT32_MAX - 2) // the offset is a location in `runtime_frames`
#define REGION_KERNEL (UINT32_MAX - 1)
#define REGION_TRUNCATED UINT32_MAX

struct batch_frame {
    uint64_t offset; // in the region's file; an address for kernel and JIT code
    uint64_t region;
};

// What makes two mappings the same, in whichever process and at whichever address.
struct region_key {
    uint64_t object_id;  // 0 if there is no file, or it could not be opened
    uint64_t backing_id; // only then
    uint64_t offset, size;
};

struct batch_region {
    uint64_t start; // where it was first seen
    char *path;
    struct build_id build_id;
    struct open_file *file; // may be NULL
    pid_t pid;
    uint64_t program_samples; // of processes whose executable this is
};

// A process, as its labels describe it.
struct batch_owner {
    pid_t pid;
    struct process_labels *labels;
};

struct batch_sample {
    uint64_t tag;
    uint32_t stack, owner;
    char comm[TASK_NAME_SIZE], thread_name[TASK_NAME_SIZE];
};

struct batch_values {
    int64_t values[MAX_SAMPLE_VALUES];
};

struct batch {
    uint32_t epoch; // for memos; never 0
    struct intern region_keys;
    VEC(struct batch_region) regions;
    struct intern frames; // struct batch_frame
    struct frame_table runtime_frames;
    VEC(uint32_t) frame_of_location; // spares hashing those
    struct intern stacks;            // ids of frames, leaf first
    VEC(struct batch_owner) owners;
    struct intern samples; // struct batch_sample
    VEC(struct batch_values) values;
};

struct batch *batch_new(uint32_t epoch);
void batch_free(struct batch *batch);
DEFINE_CLEANUP(struct batch *, batch_free)
size_t batch_memory(const struct batch *batch);

// Each returns an id.
uint32_t batch_add_frame(struct batch *batch, uint64_t region, uint64_t offset);
uint32_t batch_add_runtime_frame(struct batch *batch, uint32_t location);
uint32_t batch_add_region(struct batch *batch, struct mapping *mapping, pid_t pid);
uint32_t batch_add_owner(struct batch *batch, pid_t pid, struct process_labels *labels);
uint32_t batch_intern_sample(struct batch *batch, const struct batch_sample *sample);
uint32_t batch_add_sample(struct batch *batch, const struct sample_record *record, uint32_t owner,
                          const uint32_t *frames, size_t depth);
