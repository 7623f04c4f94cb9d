// A process that a runtime's module looks into. It is never stopped, signalled or written to. What
// is read is its memory as it is now, not as it was at the sample, and any user controls it.
#pragma once

#include "base/clock.h"
#include "base/errand.h"
#include "process/process.h"
#include "sample/heap_plans.h"

#define MAX_TARGET_READ (4 * MIB)
#define MAX_TARGET_RANGES 256
// A read waits for the process's memory lock, and for pages that swap, FUSE or userfaultfd serve.
#define TARGET_TIMEOUT (500 * MILLISECOND)
#define TARGET_PAUSE_AFTER_TIMEOUT (30 * SECOND)
// Apart from the device numbers that stand for file systems.
#define TARGET_RESOURCE_BASE (3ULL << 62)

// How a walk is put aside while an errand runs.
struct target_host {
    struct errand_runner *errands;
    bool (*may_suspend)(void *context);
    // Returns when the ticket has come, or when the sample can wait no longer.
    void (*suspend)(void *context, uint64_t ticket);
    uint64_t (*remapped_at)(void *context, uint64_t address);
    void *context;
};

struct target {
    const struct process *process;
    const struct target_host *host;
    struct heap_plans *plans;
    struct plan_chain own_plans;
    struct images *images;
    size_t *jit_memory;  // that the JIT maps of all processes take
    uint64_t resume_at;  // after a call that hung, the next ones fail until this monotonic time
    bool needs_own_plan; // as of the last sample: a plan for its executable does not serve it
};

struct target_range {
    uint64_t address;
    size_t size;
    void *out;   // zeroed beyond `done`
    size_t done; // how much of it could be read
};

// A call costs a round trip to another thread, tens of microseconds: ask for much at once, and keep
// what is learned. Other processes' samples are walked meanwhile, so keep no pointer into what they
// share. Returns whether every range was read whole.
bool target_read_ranges(struct target *target, struct target_range *ranges, size_t count);
bool target_read(struct target *target, uint64_t address, void *out, size_t size);
// For an address that was mapped at the sample in hand: when other memory has last taken its place
// since, or 0.
uint64_t target_remapped_at(const struct target *target, uint64_t address);
// False for a sample that can wait no longer, for which every call fails.
bool target_may_wait(const struct target *target);
// For other calls that the process could make hang. `run` and `discard` are those of an errand. On
// false the data is gone, or will be.
bool target_run(struct target *target, void (*run)(void *data), void (*discard)(void *data),
                void *data);
