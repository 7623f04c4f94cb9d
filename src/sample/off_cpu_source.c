#include "sample/off_cpu_source.h"

#include <bpf/bpf.h>

#include "base/file.h"
#include "base/log.h"
#include "heap_record.h"
#include "sample/thinning.h"

#include "off_cpu.skel.h"

// Captures in a second on one CPU, of one waiting place and of all. Up to twice as many are kept.
#define KIND_LIMIT 1000
#define TOTAL_LIMIT 2500
#define CONTINUOUS_KIND_LIMIT 20
#define CONTINUOUS_TOTAL_LIMIT 100
// The time between sweeps bounds the error that one unlucky wait can bring. With many threads it
// grows, to keep sweeps to a share of one CPU.
#define SWEEP_PERIOD (20 * MILLISECOND)
#define SWEEP_COST_FACTOR 100
#define CONTINUOUS_SWEEP_PERIOD (250 * MILLISECOND)
#define CONTINUOUS_SWEEP_COST_FACTOR 1000
#define MAX_SWEEP_PERIOD (5 * SECOND)
// A wait keeps the stack that it is found with, so a sweep pauses while the consumer is crowded.
// That could be one process's doing, and last for ever.
#define MAX_SWEEP_PAUSE (2 * SECOND)
// The tracing machinery's frames lie on top of the scheduler's.
#define MAX_TRACING_FRAMES 8

struct off_cpu_source {
    struct source source;
    struct off_cpu_bpf *skeleton;
    bool continuous, finds_earlier_waits, said_failure;
    bool may_lack_heap_frames; // the waits that the first sweep found
    bool must_renew;           // some open waits may lack heap frames that they could have
    uint64_t delivered_by;     // when the consumer had them all, or 0
    uint64_t swept_at, next_sweep;
};

static int iterate(const struct bpf_link *link)
{
    AUTO_CLOSE int iterator = bpf_iter_create(bpf_link__fd(link));
    // The program writes nothing, so a read returns when it has seen all threads, or a million.
    ssize_t result = -1;
    while (iterator >= 0 && (result = read(iterator, &(char){0}, 1)) < 0 &&
           (errno == EAGAIN || errno == EINTR))
        continue;
    return result < 0 ? -errno : 0;
}

#define SWEEP_IF_LEFT(kind, name)                                                                  \
    if (result == 0 && shared->kinds_left & 1U << (kind))                                          \
        result = iterate(off_cpu->skeleton->links.sweep_##name);

static int sweep(struct off_cpu_source *off_cpu, struct error *error)
{
    volatile struct off_cpu_shared *shared = &off_cpu->skeleton->bss->shared;
    uint64_t started = clock_read(CLOCK_THREAD_CPUTIME_ID);
    shared->is_starting_over = shared->must_start_over;
    shared->has_skipped = shared->must_start_over = false;
    shared->has_sweep_begun = shared->is_sweep_cut_short = false;
    shared->is_renewing = off_cpu->must_renew;
    shared->is_out_of_time = shared->leaves_heaps_out = false;
    shared->kinds_left = shared->heap_time = 0;
    int result = iterate(off_cpu->skeleton->links.sweep_tasks);
    HEAP_WALKERS(SWEEP_IF_LEFT)
    // Their time counts from now, and later sweeps bring their frames.
    if (result == 0 && shared->is_out_of_time) {
        shared->is_starting_over = false;
        shared->leaves_heaps_out = true;
        result = iterate(off_cpu->skeleton->links.sweep_tasks);
    }
    off_cpu->must_renew =
        shared->is_out_of_time || (shared->is_renewing && shared->is_sweep_cut_short);
    if (result < 0)
        return error_sys(error, -result, "cannot look for threads that are asleep");

    uint64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - started;
    uint64_t period = off_cpu->continuous
                          ? MAX(CONTINUOUS_SWEEP_PERIOD, cost * CONTINUOUS_SWEEP_COST_FACTOR)
                          : MAX(SWEEP_PERIOD, cost * SWEEP_COST_FACTOR);
    if (off_cpu->must_renew && !off_cpu->continuous)
        period = SWEEP_PERIOD;
    off_cpu->swept_at = clock_monotonic();
    off_cpu->next_sweep = off_cpu->swept_at + MIN(period, MAX_SWEEP_PERIOD);
    // Later sweeps find waits that thinning has already counted.
    if (!shared->is_sweep_cut_short)
        shared->first_sweep_time = 0;
    return 0;
}

// The first sweep is what makes interpreters known, so it has none of their frames. Once its
// samples have been walked, the next captures those waits anew.
static void repeat_for_interpreters(struct off_cpu_source *off_cpu)
{
    off_cpu->may_lack_heap_frames = false;
    int plans = bpf_map__fd(off_cpu->skeleton->maps.heap_plans);
    if (bpf_map_get_next_key(plans, NULL, &(uint32_t){0}) == 0) {
        off_cpu->must_renew = true;
        off_cpu->next_sweep = 0;
    }
}

static void tend(struct source *source, uint64_t now, struct backlog backlog)
{
    struct off_cpu_source *off_cpu = (struct off_cpu_source *)source;
    const volatile struct off_cpu_shared *shared = &off_cpu->skeleton->bss->shared;
    struct error error;
    if (shared->is_sweep_cut_short && backlog.is_crowded &&
        now < off_cpu->swept_at + MAX_SWEEP_PAUSE) {
        source->next_tending = now + SWEEP_PERIOD;
        return;
    }
    if (!off_cpu->delivered_by && !shared->is_sweep_cut_short)
        off_cpu->delivered_by = now;
    if (off_cpu->may_lack_heap_frames && off_cpu->delivered_by &&
        backlog.oldest > off_cpu->delivered_by)
        repeat_for_interpreters(off_cpu);
    bool is_due = shared->is_sweep_cut_short || shared->must_start_over ||
                  ((shared->has_skipped || off_cpu->must_renew) && now >= off_cpu->next_sweep);
    if (is_due && sweep(off_cpu, &error) < 0)
        log_once(&off_cpu->said_failure, "%s", error.text);
    if (shared->is_sweep_cut_short)
        source->next_tending = now;
    else if (off_cpu->may_lack_heap_frames)
        source->next_tending = now + SWEEP_PERIOD;
    else
        source->next_tending =
            is_due || shared->has_skipped || off_cpu->must_renew ? off_cpu->next_sweep : 0;
}

static void adjust(const struct source *source, struct sample *sample)
{
    const struct off_cpu_shared *shared =
        &((const struct off_cpu_source *)source)->skeleton->bss->shared;
    for (size_t i = 0; i < MIN(sample->kernel_depth, MAX_TRACING_FRAMES); i++) {
        if (sample->kernel_frames[i] >= shared->scheduler_start &&
            sample->kernel_frames[i] < shared->scheduler_end) {
            sample->kernel_frames += i;
            sample->kernel_depth -= i;
            return;
        }
    }
}

#define OR_NO_SWEEP(kind, name) || !ATTACH(sweep_##name)

static int attach(struct source *source, UNUSED const struct cpu_list *cpus, struct error *error)
{
    struct off_cpu_source *off_cpu = (struct off_cpu_source *)source;
    struct off_cpu_bpf *skeleton = off_cpu->skeleton;
    if (source_share_globals(skeleton->maps.bss, skeleton->bss, error) < 0)
        return -ENOMEM;
    source->order = &skeleton->bss->thinning_order;
    if (!ATTACH(wake_task) || !ATTACH(switch_tasks) ||
        !ATTACH(sweep_tasks) HEAP_WALKERS(OR_NO_SWEEP))
        return error_sys(error, errno, "cannot attach to the scheduler");
    if (!off_cpu->finds_earlier_waits)
        return 0;
    off_cpu->may_lack_heap_frames = true;
    skeleton->bss->shared.first_sweep_time = source->started_at = clock_monotonic();
    return sweep(off_cpu, error);
}

static void detach(struct source *source)
{
    off_cpu_bpf__detach(((struct off_cpu_source *)source)->skeleton);
}

static void destroy(struct source *source)
{
    off_cpu_bpf__destroy(((struct off_cpu_source *)source)->skeleton);
    free(source);
}

static const char *tag_text(UNUSED const struct source *source, uint64_t tag)
{
    return tag == WAIT_SLEEPING ? "sleeping" : "runnable";
}

struct source *off_cpu_source_new(bool continuous, bool finds_earlier_waits, struct error *error)
{
    static const struct source_operations operations = {.attach = attach,
                                                        .tend = tend,
                                                        .adjust = adjust,
                                                        .tag_text = tag_text,
                                                        .detach = detach,
                                                        .free = destroy};
    struct off_cpu_bpf *skeleton = off_cpu_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    struct off_cpu_source *off_cpu = NEW(struct off_cpu_source);
    off_cpu->skeleton = skeleton;
    off_cpu->continuous = continuous;
    off_cpu->finds_earlier_waits = finds_earlier_waits;
    off_cpu->source = (struct source){
        .operations = &operations,
        .programs = skeleton->obj,
        .period = 1,
        .rate = continuous ? CONTINUOUS_TOTAL_LIMIT : TOTAL_LIMIT,
        .tag_key = "state",
        .counts_unfinished = true,
    };
    skeleton->rodata_thinning->thinning =
        continuous ? thinning_config(SECOND, CONTINUOUS_KIND_LIMIT, CONTINUOUS_TOTAL_LIMIT)
                   : thinning_config(SECOND / 4, KIND_LIMIT, TOTAL_LIMIT);
    return &off_cpu->source;
}
