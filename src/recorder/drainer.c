#include "recorder/drainer.h"

#include <assert.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/units.h"
#include "recorder/collector.h"
#include "recorder/governor.h"
#include "recorder/heap_scout.h"
#include "recorder/sources.h"
#include "sample/sampler.h"

// A profile should hold the samples of its own time, but not be late for a few of them.
#define MAX_CUT_DELAY (250 * MILLISECOND)
// The last words of a process wait this long for its parked samples, and look again this often.
#define MAX_LAST_WORDS_DELAY (2 * SECOND)
#define LAST_WORDS_PERIOD (20 * MILLISECOND)
// A drain looks at the rings of all CPUs, which is not worth doing for each of a run of answers.
#define MIN_DRAIN_GAP (10 * MILLISECOND)
// Drains come in bursts, and the statistics take a look at each CPU's counters.
#define MIN_STATS_PERIOD (50 * MILLISECOND)

struct pace {
    // How often the ring is drained, and batches are put out, when nothing presses.
    uint64_t drain_period, harvest_period;
    // The last cut has no later profile to leave its parked samples to, so it waits longer.
    uint64_t max_last_cut_delay;
};

// Its user can end the last wait with a signal.
static const struct pace interactive_pace = {
    .drain_period = 200 * MILLISECOND, .harvest_period = 4 * SECOND, .max_last_cut_delay = DAY};
// The usual interval's cut brings the only harvest. A reload outlasts one parser that hangs.
static const struct pace continuous_pace = {
    .drain_period = 2 * SECOND, .harvest_period = 15 * SECOND, .max_last_cut_delay = 5 * SECOND};

// What other threads want of the drain thread.
struct requests {
    uint64_t cut_at; // when the outstanding cut was asked for, or 0
    kind_set cut_kinds;
    uint64_t deadline;
    struct assembly_load load;
    bool stops, ends;
    bool is_harvest_out; // the last one has not been released
};

struct drainer {
    struct pace pace;
    kind_set kinds;
    const struct source *sources[KIND_COUNT]; // the sampler's
    struct heap_scout *scout;                 // NULL without KIND_HEAP
    pthread_t thread;
    bool has_thread;

    // The drain thread's own.
    struct sampler *sampler;
    struct collector *collector;
    struct governor governor;
    uint64_t drained_at, next_harvest, stopped_at;
    uint64_t survey_began, survey_ended; // of the last
    bool is_ripe, said_ceiling;

    // Nobody does anything slow while holding this.
    pthread_mutex_t mutex;
    pthread_cond_t answered, harvested;
    struct requests requests;
    struct harvest harvest;
    struct recorder_stats stats;
    bool has_stopped, is_dismissed;
};

// ---- The drain thread ----

static struct recorder_stats gather_stats(const struct drainer *drainer)
{
    struct recorder_stats stats;
    struct sampler_stats sampler = sampler_stats(drainer->sampler);
    collector_stats(drainer->collector, &stats);
    FOR_EACH_KIND (kind, drainer->kinds) {
        struct source_counts *counts = &stats.counts.of[kind];
        counts->losses[LOSS_RING_FULL] = sampler.sources[kind].ring_full;
        counts->losses[LOSS_UNUSABLE] = sampler.sources[kind].unusable;
        for (int cause = 0; cause < THINNING_CAUSE_COUNT; cause++)
            counts->thinned[cause] = sampler.sources[kind].thinned[cause];
        counts->bpf_nanoseconds = sampler.sources[kind].nanoseconds;
    }
    stats.kinds = drainer->kinds;
    stats.cpus = sampler.cpus;
    stats.ceiling_weight = drainer->governor.weight;
    stats.kernel_buffer_bytes = sampler.buffer_bytes;
    stats.has_surveyed = drainer->stats.has_surveyed ||
                         (drainer->survey_ended &&
                          !collector_has_parked_before(drainer->collector, drainer->survey_ended));
    stats.heap_files = drainer->scout ? heap_scout_file_count(drainer->scout) : 0;
    stats.last_drain = clock_monotonic();
    return stats;
}

// Page queries run in processes of their own, and are left out: viewing must not thin the profile.
static struct governor_reading read_cost(const struct recorder_stats *stats, uint64_t naming_time)
{
    const uint64_t *stages = stats->counts.stage_nanoseconds;
    uint64_t outside = stages[STAGE_RULES];
    FOR_EACH_KIND (kind, stats->kinds)
        outside += stats->counts.of[kind].bpf_nanoseconds;
    return (struct governor_reading){
        .time = stats->last_drain,
        .cost = outside + naming_time + clock_read(CLOCK_PROCESS_CPUTIME_ID),
        .sampling_cost = outside + stages[STAGE_READ] + clock_thread_cpu(),
    };
}

static void govern(struct drainer *drainer, const struct assembly_load *load)
{
    // No other thread writes them.
    const struct recorder_stats *stats = &drainer->stats;
    if (stats->last_drain >= drainer->governor.last.time + GOVERNOR_PERIOD) {
        struct governor_reading reading = read_cost(stats, load->naming_time);
        governor_update(&drainer->governor, &reading);
    }
    if (drainer->governor.weight > 1)
        log_once(&drainer->said_ceiling,
                 "sampling would cost more than max-cpu, so some samples stand for several; "
                 "totals stay right (raise max-cpu, or lower the frequency)");
    FOR_EACH_KIND (kind, drainer->kinds) {
        double of_batch = collector_fullness(drainer->collector, kind);
        FOR_EACH_PART (part, drainer->sources[kind])
            *part->order = governor_order(&drainer->governor, MAX(load->fullness[kind], of_batch));
    }
}

static kind_set full_kinds(const struct assembly_load *load)
{
    kind_set full = 0;
    FOR_EACH_KIND (kind, ALL_KINDS)
        full |= load->fullness[kind] >= 1 ? KIND_BIT(kind) : 0;
    return full;
}

static struct requests read_requests(struct drainer *drainer)
{
    LOCK_SCOPE(&drainer->mutex);
    return drainer->requests;
}

static void stop_sampling(struct drainer *drainer)
{
    drainer->stopped_at = clock_monotonic();
    sampler_stop(drainer->sampler);
    collector_stop(drainer->collector, drainer->stopped_at);
    LOCK_SCOPE(&drainer->mutex);
    drainer->has_stopped = true;
    pthread_cond_broadcast(&drainer->answered);
}

static uint64_t latest_cut_time(const struct drainer *drainer, const struct requests *requests)
{
    uint64_t delay = drainer->stopped_at ? drainer->pace.max_last_cut_delay : MAX_CUT_DELAY;
    return MIN(requests->deadline, requests->cut_at + delay);
}

static bool are_last_words_due(const struct drainer *drainer, uint64_t now)
{
    uint64_t killed_at = collector_next_victim(drainer->collector);
    return killed_at && (!collector_has_parked_before(drainer->collector, killed_at) ||
                         now >= killed_at + MAX_LAST_WORDS_DELAY);
}

// `now` is when the last drain began.
static bool is_harvest_due(struct drainer *drainer, const struct requests *requests, uint64_t now)
{
    drainer->is_ripe = drainer->is_ripe || collector_batch_is_ripe(drainer->collector);
    if (requests->is_harvest_out)
        return false;
    if (!requests->cut_at)
        return drainer->is_ripe || now >= drainer->next_harvest || are_last_words_due(drainer, now);
    uint64_t before =
        drainer->stopped_at ? UINT64_MAX : MAX(requests->cut_at, drainer->survey_ended);
    return !collector_has_parked_before(drainer->collector, before) ||
           now >= latest_cut_time(drainer, requests);
}

static void put_out_harvest(struct drainer *drainer, const struct requests *requests, uint64_t now)
{
    bool is_cut = requests->cut_at;
    struct harvest harvest = {.until = drainer->stopped_at ?: now, .is_cut = is_cut};
    if (is_cut && drainer->stopped_at)
        collector_give_up_parked(drainer->collector);
    if (is_cut)
        collector_end_profiles(drainer->collector, requests->cut_kinds,
                               (struct reckoning){.surveyed_at = drainer->survey_began,
                                                  .stopped_at = drainer->stopped_at});
    if (are_last_words_due(drainer, now)) {
        harvest.killed_at = collector_next_victim(drainer->collector);
        harvest.batches[KIND_OOM] = collector_take_victim(drainer->collector);
    }
    FOR_EACH_KIND (kind, drainer->kinds)
        harvest.batches[kind] =
            collector_take_batch(drainer->collector, drainer->sources[kind], harvest.until);
    harvest.stats = gather_stats(drainer);
    drainer->next_harvest = now + drainer->pace.harvest_period;
    drainer->is_ripe = false;

    pthread_mutex_lock(&drainer->mutex);
    drainer->stats = harvest.stats;
    drainer->harvest = harvest;
    drainer->requests.is_harvest_out = true;
    if (is_cut)
        drainer->requests.cut_at = 0;
    pthread_mutex_unlock(&drainer->mutex);
    if (!is_cut)
        pthread_cond_signal(&drainer->harvested);
    pthread_cond_broadcast(&drainer->answered);
}

static void publish_stats(struct drainer *drainer)
{
    struct recorder_stats stats = gather_stats(drainer);
    LOCK_SCOPE(&drainer->mutex);
    drainer->stats = stats;
}

// Levels and threads' clocks are looked at when sampling starts and stops, and once for each cut.
static kind_set choose_survey(const struct drainer *drainer, const struct requests *requests)
{
    bool is_for_all = requests->stops || !drainer->drained_at;
    if (drainer->stopped_at || (!is_for_all && requests->cut_at <= drainer->survey_began))
        return 0;
    kind_set kinds = 0;
    FOR_EACH_KIND (kind, is_for_all ? drainer->kinds : requests->cut_kinds)
        kinds |= KINDS[kind].has_levels || kind == KIND_WALL ? KIND_BIT(kind) : 0;
    return kinds;
}

// Returns when the next drain is due.
static uint64_t drain(struct drainer *drainer, const struct requests *requests)
{
    kind_set to_survey = choose_survey(drainer, requests);
    if (requests->stops && !drainer->stopped_at)
        stop_sampling(drainer);
    uint64_t now = drainer->drained_at = clock_monotonic();
    sampler_ask_for_survey(drainer->sampler, to_survey);
    uint64_t next = collector_drain(drainer->collector, sampler_stream(drainer->sampler),
                                    full_kinds(&requests->load));
    if (to_survey) {
        drainer->survey_began = now;
        drainer->survey_ended = clock_monotonic();
    }
    bool has_victim = collector_next_victim(drainer->collector);
    next = MIN(next,
               clock_monotonic() + (has_victim ? LAST_WORDS_PERIOD : drainer->pace.drain_period));
    if (is_harvest_due(drainer, requests, now)) {
        put_out_harvest(drainer, requests, now);
        return next;
    }
    if (now >= drainer->stats.last_drain + MIN_STATS_PERIOD)
        publish_stats(drainer);
    bool waits_for_parked = requests->cut_at && !requests->is_harvest_out;
    return waits_for_parked ? MIN(next, latest_cut_time(drainer, requests)) : next;
}

static void *keep_draining(void *argument)
{
    struct drainer *drainer = argument;
    for (uint64_t next = clock_monotonic();;) {
        bool has_news = sampler_wait(drainer->sampler, next);
        struct requests requests = read_requests(drainer);
        if (requests.ends)
            break;
        if (has_news || requests.cut_at ||
            clock_monotonic() >= drainer->drained_at + MIN_DRAIN_GAP) {
            next = drain(drainer, &requests);
            govern(drainer, &requests.load);
        } else {
            uint64_t due = collector_resume(drainer->collector);
            next = MIN(next, due);
        }
    }
    // Its suspended samples can be ended on this thread alone.
    collector_free(TAKE_PTR(drainer->collector));
    return NULL;
}

// ---- Other threads ----

static int open_sampler(struct drainer *drainer, const struct recorder_settings *settings,
                        struct error *error)
{
    struct source *sources[KIND_COUNT];
    size_t count = 0;
    FOR_EACH_KIND (kind, settings->kinds) {
        if (!(drainer->sources[kind] = sources[count] = source_open(kind, settings, error))) {
            while (count)
                source_free(sources[--count]);
            return -EIO;
        }
        count++;
    }
    const struct selection *selection = &settings->selection;
    bool names_programs = selection->programs.count || selection->excluded_programs.count;
    struct sampler_options options = {
        .pids = settings->pids,
        .pid_count = settings->pid_count,
        .no_children = settings->no_children,
        .cgroups = &settings->cgroups,
        .excluded_cgroups = &settings->excluded_cgroups,
        .cpus = settings->cpus,
        .skip_isolated_cpus = settings->skip_isolated_cpus,
        .allow_unsafe_kernel = settings->allow_unsafe_kernel,
        .continuous = settings->continuous,
        .wants_exec_paths = names_programs,
        .dismisses = names_programs || selection_reads_labels(selection),
        .is_narrowed = selection_is_narrow(selection),
        .also_watched = collector_fd(drainer->collector),
    };
    drainer->sampler = sampler_new(sources, count, &options, error);
    if (!drainer->sampler || !drainer->sources[KIND_HEAP])
        return drainer->sampler ? 0 : -EIO;
    drainer->scout = heap_scout_new(heap_source_of(drainer->sources[KIND_HEAP]), settings, error);
    collector_set_scout(drainer->collector, drainer->scout);
    return drainer->scout ? 0 : -EIO;
}

// However low the ceiling, each CPU still gives a sample a second.
static void start_governor(struct governor *governor, const struct recorder_settings *settings)
{
    struct governor_reading first = {.time = clock_monotonic(),
                                     .cost = clock_read(CLOCK_PROCESS_CPUTIME_ID)};
    governor_init(governor, recorder_cpu_ceiling(settings), settings->frequency, &first);
}

struct drainer *drainer_new(const struct recorder_settings *settings,
                            struct kernel_namer *kernel_namer, struct error *error)
{
    assert(settings->kinds && settings->kinds <= ALL_KINDS);
    struct drainer *drainer = NEW(struct drainer);
    *drainer = (struct drainer){
        .pace = settings->continuous ? continuous_pace : interactive_pace,
        .kinds = settings->kinds,
        .collector = collector_new(settings, kernel_namer, error),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .answered = PTHREAD_COND_INITIALIZER,
        .harvested = PTHREAD_COND_INITIALIZER,
        .requests.deadline = UINT64_MAX,
    };
    start_governor(&drainer->governor, settings);
    if (drainer->collector && open_sampler(drainer, settings, error) == 0) {
        drainer->next_harvest = clock_monotonic() + drainer->pace.harvest_period;
        drainer->stats = gather_stats(drainer);
        drainer->has_thread =
            thread_start(&drainer->thread, "profd-drain", keep_draining, drainer, error) == 0;
    }
    if (drainer->has_thread)
        return drainer;
    drainer_free(drainer);
    return NULL;
}

static void free_harvest(struct harvest *harvest)
{
    for (size_t i = 0; i < ARRAY_SIZE(harvest->batches); i++) {
        if (harvest->batches[i])
            batch_free(TAKE_PTR(harvest->batches[i]));
    }
}

void drainer_free(struct drainer *drainer)
{
    if (!drainer)
        return;
    if (drainer->has_thread) {
        pthread_mutex_lock(&drainer->mutex);
        drainer->requests.ends = true;
        pthread_mutex_unlock(&drainer->mutex);
        sampler_interrupt(drainer->sampler);
        pthread_join(drainer->thread, NULL);
    }
    free_harvest(&drainer->harvest);
    collector_free(drainer->collector);
    heap_scout_free(drainer->scout);
    sampler_free(drainer->sampler);
    free(drainer);
}

const struct source *drainer_source(const struct drainer *drainer, enum profile_kind kind)
{
    assert(kind < KIND_COUNT);
    return drainer->sources[kind];
}

struct recorder_stats drainer_stats(struct drainer *drainer)
{
    clockid_t clock;
    uint64_t cpu_time = pthread_getcpuclockid(drainer->thread, &clock) == 0 ? clock_read(clock) : 0;
    LOCK_SCOPE(&drainer->mutex);
    struct recorder_stats stats = drainer->stats;
    stats.counts.stage_nanoseconds[STAGE_DRAIN] = cpu_time;
    return stats;
}

void drainer_stop(struct drainer *drainer)
{
    LOCK_SCOPE(&drainer->mutex);
    drainer->requests.stops = true;
    sampler_interrupt(drainer->sampler);
    while (!drainer->has_stopped)
        pthread_cond_wait(&drainer->answered, &drainer->mutex);
}

void drainer_set_deadline(struct drainer *drainer, uint64_t deadline)
{
    LOCK_SCOPE(&drainer->mutex);
    drainer->requests.deadline = deadline;
    sampler_interrupt(drainer->sampler);
}

void drainer_set_load(struct drainer *drainer, const struct assembly_load *load)
{
    LOCK_SCOPE(&drainer->mutex);
    drainer->requests.load = *load;
}

bool drainer_await_harvest(struct drainer *drainer)
{
    LOCK_SCOPE(&drainer->mutex);
    while (!drainer->is_dismissed && (!drainer->requests.is_harvest_out || drainer->harvest.is_cut))
        pthread_cond_wait(&drainer->harvested, &drainer->mutex);
    return !drainer->is_dismissed;
}

void drainer_dismiss(struct drainer *drainer)
{
    LOCK_SCOPE(&drainer->mutex);
    drainer->is_dismissed = true;
    pthread_cond_broadcast(&drainer->harvested);
}

void drainer_ask_for_cut(struct drainer *drainer, kind_set kinds)
{
    pthread_mutex_lock(&drainer->mutex);
    assert(!drainer->requests.cut_at);
    drainer->requests.cut_at = clock_monotonic();
    drainer->requests.cut_kinds = kinds;
    pthread_mutex_unlock(&drainer->mutex);
    sampler_interrupt(drainer->sampler);
}

const struct harvest *drainer_harvest(struct drainer *drainer)
{
    LOCK_SCOPE(&drainer->mutex);
    while (drainer->requests.cut_at && !drainer->requests.is_harvest_out)
        pthread_cond_wait(&drainer->answered, &drainer->mutex);
    return drainer->requests.is_harvest_out ? &drainer->harvest : NULL;
}

void drainer_release(struct drainer *drainer)
{
    free_harvest(&drainer->harvest);
    LOCK_SCOPE(&drainer->mutex);
    assert(drainer->requests.is_harvest_out);
    drainer->requests.is_harvest_out = false;
    if (drainer->requests.cut_at)
        sampler_interrupt(drainer->sampler);
}
