#include "sample/off_cpu_source.h"

#include <bpf/bpf.h>

#include "base/file.h"
#include "base/log.h"
#include "heap_record.h"
#include "sample/thinning.h"

#include "off_cpu.skel.h"

static const struct pace {
    uint64_t epoch;
    // Captures in a second on one CPU, of one waiting place and of all. Up to twice as many are
    // kept.
    uint64_t kind_limit, total_limit;
    // The time between sweeps bounds the error that one unlucky wait can bring. With many threads
    // it grows to this many times their cost.
    uint64_t sweep_period, sweep_cost_factor;
} paces[] = {
    [WAITS_FOR_RECORD] = {SECOND / 4, 1000, 2500, 20 * MILLISECOND, 100},
    [WAITS_FOR_DAEMON] = {SECOND, 20, 100, 250 * MILLISECOND, 1000},
    // Scaling to the threads' clocks makes up for much of the thinning.
    [WAITS_FOR_WALL] = {SECOND / 4, 200, 50, 20 * MILLISECOND, 200},
};

// The limits for wall time hold up to this, and grow with each multiple of it.
#define USUAL_FREQUENCY 100
// For a sweep that has more to do.
#define SWEEP_RETRY_PERIOD (20 * MILLISECOND)
#define MAX_SWEEP_PERIOD (5 * SECOND)
// A wait keeps the stack that it is found with, so a sweep pauses while the consumer is crowded.
// That could be one process's doing, and last for ever.
#define MAX_SWEEP_PAUSE (2 * SECOND)

struct off_cpu_source {
    struct source source;
    struct off_cpu_bpf *skeleton;
    enum wait_use use;
    struct bpf_link *survey_link; // it outlasts the others; NULL unless for wall time
    int surveying;                // see source_survey_step()
    bool finds_earlier_waits, is_detached, said_failure;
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
    const struct pace *pace = &paces[off_cpu->use];
    uint64_t period = MAX(pace->sweep_period, cost * pace->sweep_cost_factor);
    if (off_cpu->must_renew && off_cpu->use != WAITS_FOR_DAEMON)
        period = SWEEP_RETRY_PERIOD;
    off_cpu->swept_at = clock_monotonic();
    off_cpu->next_sweep = off_cpu->swept_at + MIN(period, MAX_SWEEP_PERIOD);
    // Later sweeps find waits that thinning has already counted.
    if (!shared->is_sweep_cut_short)
        shared->is_first_sweep = false;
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

// Only sweeps change these bits in BPF, and they run on this thread.
static void renew(struct source *source, uint64_t thread)
{
    struct off_cpu_source *off_cpu = (struct off_cpu_source *)source;
    int map = bpf_map__fd(off_cpu->skeleton->maps.bare_waits);
    uint32_t index = thread / 64;
    uint64_t word;
    if (off_cpu->is_detached || bpf_map_lookup_elem(map, &index, &word) < 0)
        return;
    word |= 1ULL << thread % 64;
    bpf_map_update_elem(map, &index, &word, BPF_ANY);
    off_cpu->must_renew = true;
    source->next_tending = source->next_tending ?: MAX(off_cpu->next_sweep, 1);
}

static void tend(struct source *source, uint64_t now, struct backlog backlog)
{
    struct off_cpu_source *off_cpu = (struct off_cpu_source *)source;
    const volatile struct off_cpu_shared *shared = &off_cpu->skeleton->bss->shared;
    struct error error;
    if (shared->is_sweep_cut_short && backlog.is_crowded &&
        now < off_cpu->swept_at + MAX_SWEEP_PAUSE) {
        source->next_tending = now + SWEEP_RETRY_PERIOD;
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
        source->next_tending = now + SWEEP_RETRY_PERIOD;
    else
        source->next_tending =
            is_due || shared->has_skipped || off_cpu->must_renew ? off_cpu->next_sweep : 0;
}

static void adjust(const struct source *source, struct sample *sample)
{
    const struct off_cpu_bpf *skeleton = ((const struct off_cpu_source *)source)->skeleton;
    if (sample->record->weight.open_weight && !sample_is_of_waker(sample))
        source_hide_tracing_frames(sample, skeleton->bss->shared.scheduler);
}

static bool survey(struct source *source)
{
    struct off_cpu_source *off_cpu = (struct off_cpu_source *)source;
    // A command that is held has its first reading at its exec.
    bool is_wanted =
        off_cpu->use == WAITS_FOR_WALL && (off_cpu->finds_earlier_waits || off_cpu->is_detached);
    off_cpu->skeleton->bss->survey_occasion =
        off_cpu->is_detached ? CLOCKS_AT_STOP : CLOCKS_AT_START;
    int result = is_wanted ? source_survey_step(&off_cpu->surveying, off_cpu->survey_link) : 0;
    if (result < 0)
        log_once(&off_cpu->said_failure, "cannot read the threads' clocks: %s", strerror(-result));
    return result > 0;
}

static bool attach_clocks(struct off_cpu_source *off_cpu)
{
    struct off_cpu_bpf *skeleton = off_cpu->skeleton;
    off_cpu->survey_link = bpf_program__attach(skeleton->progs.survey_clocks);
    return off_cpu->survey_link && ATTACH(read_clocks_at_exit) && ATTACH(read_clocks_at_exec) &&
           ATTACH(read_clocks_at_birth);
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
        !ATTACH(sweep_tasks) HEAP_WALKERS(OR_NO_SWEEP) ||
        (off_cpu->use == WAITS_FOR_WALL && !attach_clocks(off_cpu)))
        return error_sys(error, errno, "cannot attach to the scheduler");
    skeleton->bss->shared.started_at = clock_monotonic();
    if (!off_cpu->finds_earlier_waits)
        return 0;
    off_cpu->may_lack_heap_frames = true;
    skeleton->bss->shared.is_first_sweep = true;
    source->started_at = skeleton->bss->shared.started_at;
    return sweep(off_cpu, error);
}

static void detach(struct source *source)
{
    struct off_cpu_source *off_cpu = (struct off_cpu_source *)source;
    off_cpu_bpf__detach(off_cpu->skeleton);
    off_cpu->is_detached = true;
}

static void destroy(struct source *source)
{
    struct off_cpu_source *off_cpu = (struct off_cpu_source *)source;
    closep(&off_cpu->surveying);
    bpf_link__destroy(off_cpu->survey_link);
    off_cpu_bpf__destroy(off_cpu->skeleton);
    free(source);
}

static const char *tag_text(UNUSED const struct source *source, uint64_t tag)
{
    static const char *const names[WAIT_STATE_COUNT] = {[WAIT_SLEEPING] = "sleeping",
                                                        [WAIT_RUNNABLE] = "runnable",
                                                        [WAIT_THROTTLED] = "throttled",
                                                        [WAIT_RUNNING] = "running"};
    return tag < WAIT_STATE_COUNT ? names[tag] : "";
}

struct source *off_cpu_source_new(enum wait_use use, uint64_t frequency, bool finds_earlier_waits,
                                  struct error *error)
{
    static const struct source_operations operations = {.attach = attach,
                                                        .tend = tend,
                                                        .renew = renew,
                                                        .survey = survey,
                                                        .adjust = adjust,
                                                        .tag_text = tag_text,
                                                        .detach = detach,
                                                        .free = destroy};
    struct off_cpu_bpf *skeleton = off_cpu_bpf__open();
    if (!skeleton) {
        error_sys(error, errno, "cannot open the built-in BPF programs");
        return NULL;
    }
    uint64_t detail = use == WAITS_FOR_WALL ? howmany(frequency, USUAL_FREQUENCY) : 1;
    const struct pace *pace = &paces[use];
    struct off_cpu_source *off_cpu = NEW(struct off_cpu_source);
    off_cpu->skeleton = skeleton;
    off_cpu->use = use;
    off_cpu->surveying = -1;
    off_cpu->finds_earlier_waits = finds_earlier_waits;
    off_cpu->source = (struct source){
        .operations = &operations,
        .programs = skeleton->obj,
        .period = 1,
        .rate = pace->total_limit * detail,
        .tag_key = "state",
        .counts_unfinished = true,
    };
    skeleton->rodata_thinning->thinning =
        thinning_config(pace->epoch, pace->kind_limit * detail, pace->total_limit * detail);
    struct bpf_program *clocks[] = {
        skeleton->progs.read_clocks_at_birth, skeleton->progs.read_clocks_at_exec,
        skeleton->progs.read_clocks_at_exit, skeleton->progs.survey_clocks};
    for (size_t i = 0; i < ARRAY_SIZE(clocks); i++)
        bpf_program__set_autoload(clocks[i], use == WAITS_FOR_WALL);
    return &off_cpu->source;
}
