// What a recorder has done so far. Every way to lose a sample or cut a stack has a counter.
#pragma once

#include <sys/types.h>

#include "profile/kind.h"
#include "recorder/cuts.h"
#include "sample_record.h"
#include "unwind/ending.h"

enum loss {
    LOSS_RING_FULL,    // profd fell behind the kernel
    LOSS_OVERLOAD,     // more distinct stacks than fit in memory
    LOSS_UNIDENTIFIED, // it could not be told whether the process is one to profile
    LOSS_UNUSABLE,     // a heap probe had senseless arguments, or too many processes fire them
    LOSS_COUNT,
};

// As in metric labels: "ring_full".
const char *loss_name(enum loss loss);
const char *thinning_name(enum thinning_cause cause);

// Where a recorder spends CPU time, apart from BPF.
enum stage {
    STAGE_DRAIN,    // the drain thread: following mappings, walking stacks, counting them
    STAGE_READ,     // errands: reading /proc and processes' memory, opening files
    STAGE_RULES,    // the unwind workers
    STAGE_ASSEMBLE, // batches into profiles
    STAGE_NAMES,    // the names worker
    STAGE_COUNT,
};

const char *stage_name(enum stage stage);

// The one that names, then those that unwind.
#define RECORDER_MAX_WORKERS 5

// Of one kind of profile.
struct source_counts {
    uint64_t samples;                     // kept
    uint64_t endings[STACK_ENDING_COUNT]; // of the kept samples
    uint64_t without_runtime_frames; // kept, though an interpreter or JIT code in them has no name
    uint64_t maybe_inlined;          // kept, in a Java method or in one that is inlined into it
    uint64_t losses[LOSS_COUNT];
    uint64_t thinned[THINNING_CAUSE_COUNT]; // left out, with others counting in their place
    uint64_t bpf_nanoseconds;               // timed by the BPF programs themselves
};

// Of the looks that polls took at goroutines and asyncio tasks that are not on a thread.
struct task_counts {
    uint64_t seen, torn, left_out;
};

// These only grow. All are uint64_t, so that recorder_counts_add() needs no list of them.
struct recorder_counts {
    struct source_counts of[KIND_COUNT];
    uint64_t sideband_overflows; // each puts in doubt the mappings that changed about then
    uint64_t parked_samples;     // that had to wait for a rule, a file or memory
    uint64_t files_set_aside;    // because they killed or hung a worker, or would not open in time
    uint64_t oom_kills;          // of targets, while their resident memory is followed
    uint64_t rule_misses, rule_refusals;
    struct task_counts tasks;
    uint64_t stage_nanoseconds[STAGE_COUNT];
};

struct recorder_stats {
    struct recorder_counts counts;
    struct cut_sites cuts;

    // The present state.
    kind_set kinds;
    uint64_t cpus;
    uint64_t ceiling_weight; // one sample in this many is kept for the sake of max-cpu
    uint64_t processes, files, open_files, unwind_rules, named_addresses;
    uint64_t waiting_samples, waiting_bytes; // parked now
    uint64_t kernel_buffer_bytes;            // BPF maps and perf rings
    uint64_t heap_files;                     // whose heap probes are attached
    uint64_t go_heaps;                       // processes whose own heap samples are read
    bool has_surveyed;                       // so `go_heaps` has those that ran from the start
    uint64_t last_drain;                     // monotonic; a watchdog can tell that sampling goes on
    pid_t workers[RECORDER_MAX_WORKERS];     // 0 where none runs
};

uint64_t source_counts_lost(const struct source_counts *counts);
uint64_t source_counts_thinned(const struct source_counts *counts);
uint64_t source_counts_truncated(const struct source_counts *counts);
void recorder_counts_add(struct recorder_counts *sum, const struct recorder_counts *more);
