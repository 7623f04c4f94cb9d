// What a recorder has done so far. Every way to lose a sample or cut a stack has a counter.
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "unwind/ending.h"

enum loss {
    LOSS_RING_FULL, // profd fell behind the kernel
    LOSS_OVERLOAD,  // more distinct stacks than fit in memory
    LOSS_COUNT,
};

// As in metric labels: "ring_full".
const char *loss_name(enum loss loss);

#define RECORDER_MAX_WORKERS 5 // the names worker, then the unwind workers

struct recorder_stats {
    // These only grow.
    uint64_t samples;                     // kept
    uint64_t endings[STACK_ENDING_COUNT]; // of the kept samples
    uint64_t losses[LOSS_COUNT];
    uint64_t sideband_overflows; // each makes profd read the mappings anew
    uint64_t files_set_aside;    // because they killed or hung a worker, or would not open in time
    uint64_t bpf_nanoseconds;    // timed by the BPF program itself

    // The present state.
    uint64_t cpus;
    uint64_t processes, files, open_files, unwind_rules, named_addresses;
    uint64_t kernel_buffer_bytes;        // BPF maps and perf rings
    uint64_t last_drain;                 // monotonic; a watchdog can tell that sampling goes on
    pid_t workers[RECORDER_MAX_WORKERS]; // 0 where none runs
};

uint64_t recorder_stats_lost(const struct recorder_stats *stats);
uint64_t recorder_stats_truncated(const struct recorder_stats *stats);
