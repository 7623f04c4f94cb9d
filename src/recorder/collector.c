#include "recorder/collector.h"

#include "base/clock.h"
#include "recorder/dispatcher.h"
#include "recorder/heap_scout.h"
#include "recorder/process_notes.h"

#define SWEEP_PERIOD SECOND
// A drain of fewer would not repay it.
#define SAMPLES_BEFORE_WARMING 2
// Longer than a worker or an errand may take over one answer.
#define MAX_PARKED_TIME (10 * SECOND)
// Room for parked samples. A recording has few processes, but 50 times the daemon's frequency.
#define PARKING_FOR_RECORD (64 * MIB)
#define PARKING_FOR_DAEMON (6 * MIB)
#define PARKING_PER_SCALE (2 * MIB)
// For what the runtimes of all processes keep. A large JVM or Node.js process takes 8 MiB.
#define RUNTIME_CACHES_FOR_RECORD (128 * MIB)
#define RUNTIME_CACHES_PER_SCALE (16 * MIB)
// The ring and the parked samples take turns, so that neither fills while the other is seen to.
#define SAMPLES_BETWEEN_TURNS 64
#define PARKED_IN_A_TURN 256
#define PARKED_AFTER_A_DRAIN 4096

struct collector {
    struct inbox *inbox;
    struct tracker tracker;
    struct dispatcher dispatcher;
    struct file_finder *files;
    struct rule_source *rules;
    struct heap_plans heap_plans;
    struct cache_budget runtime_caches;
    struct kernel_namer *kernel_namer;
    struct heap_scout *scout; // may be NULL
    struct selection selection;
    uint64_t taken_samples, warm_at, sideband_overflows;
    uint64_t drained_at, next_sweep;
    bool awaits_exec; // until then, the command is still a copy of profd
};

static size_t parking_budget(const struct recorder_settings *settings)
{
    return settings->continuous
               ? PARKING_FOR_DAEMON + PARKING_PER_SCALE * recorder_cache_scale(settings)
               : PARKING_FOR_RECORD;
}

static size_t runtime_cache_limit(const struct recorder_settings *settings)
{
    return settings->continuous ? RUNTIME_CACHES_PER_SCALE * MAX(recorder_cache_scale(settings), 1)
                                : RUNTIME_CACHES_FOR_RECORD;
}

struct collector *collector_new(const struct recorder_settings *settings,
                                struct kernel_namer *kernel_namer, struct error *error)
{
    AUTO_FREE char *symbol_groups = runtimes_symbol_groups();
    struct rule_source_options options = {.inbox = inbox_new(error),
                                          .debug_dirs = &settings->debug_dirs,
                                          .symbol_groups = symbol_groups,
                                          .scale = recorder_cache_scale(settings),
                                          .cpu_ceiling = recorder_cpu_ceiling(settings)};
    struct rule_source *rules = options.inbox ? rule_source_new(&options, error) : NULL;
    if (!rules) {
        inbox_free(options.inbox);
        return NULL;
    }
    struct collector *collector = NEW(struct collector);
    *collector = (struct collector){
        .inbox = options.inbox,
        .tracker = {.processes = process_table_new(process_notes_free),
                    .parking = parking_new(parking_budget(settings)),
                    .errands = errand_runner_new(options.inbox),
                    .source = settings->maps},
        .rules = rules,
        .heap_plans.maps = NO_HEAP_PLAN_MAPS,
        .runtime_caches = {.limit = runtime_cache_limit(settings), .forget = runtimes_forget},
        .kernel_namer = kernel_namer,
        .awaits_exec = settings->is_command_held,
    };
    selection_copy(&collector->selection, &settings->selection);
    struct tracker *tracker = &collector->tracker;
    collector->files = file_finder_new(tracker->processes, tracker->errands);
    struct listing *listing = listing_new(settings, kernel_namer, tracker->errands);
    collector->dispatcher = (struct dispatcher){
        .tracker = tracker,
        .walker = walker_new(&(struct walker_parts){.inbox = collector->inbox,
                                                    .tracker = tracker,
                                                    .files = collector->files,
                                                    .rules = rules,
                                                    .plans = &collector->heap_plans,
                                                    .runtime_caches = &collector->runtime_caches}),
        .listing = listing,
        .tally = tally_new(settings, listing),
        .selection = &collector->selection,
    };
    collector->dispatcher.go_heaps =
        go_heaps_new(settings, &(struct go_heap_parts){.tracker = tracker,
                                                       .files = collector->files,
                                                       .rules = rules,
                                                       .tally = collector->dispatcher.tally});
    collector->dispatcher.tasks = task_watches_new(
        settings, &(struct task_watch_parts){.inbox = collector->inbox,
                                             .tracker = tracker,
                                             .files = collector->files,
                                             .rules = rules,
                                             .tally = collector->dispatcher.tally});
    return collector;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    collector_give_up_parked(collector);
    rule_source_free(collector->rules);
    // Letters hold processes, and opening one may start another errand.
    errand_runner_close(collector->tracker.errands);
    while (inbox_has_letters(collector->inbox))
        inbox_deliver(collector->inbox, NULL, NULL);
    errand_runner_free(collector->tracker.errands);
    inbox_free(collector->inbox);
    go_heaps_free(collector->dispatcher.go_heaps);
    task_watches_free(collector->dispatcher.tasks);
    tally_free(collector->dispatcher.tally);
    tracker_end(&collector->tracker);
    parking_free(collector->tracker.parking);
    process_table_free(collector->tracker.processes);
    file_finder_free(collector->files);
    walker_free(collector->dispatcher.walker);
    recipe_store_free(&collector->heap_plans.recipes);
    listing_free(collector->dispatcher.listing);
    selection_free(&collector->selection);
    free(collector);
}

void collector_set_scout(struct collector *collector, struct heap_scout *scout)
{
    collector->scout = scout;
}

static void announce(void *context, uint64_t ticket)
{
    const struct collector *collector = context;
    parking_announce(collector->tracker.parking, ticket);
    go_heaps_announce(collector->dispatcher.go_heaps, ticket);
    task_watches_announce(collector->dispatcher.tasks, ticket);
}

static void open_letters(struct collector *collector)
{
    inbox_deliver(collector->inbox, announce, collector);
}

static void take_sample(void *context, const struct sample *sample)
{
    struct collector *collector = context;
    if (collector->awaits_exec || !tally_admits(collector->dispatcher.tally, sample))
        return;
    if (collector->taken_samples == collector->warm_at)
        rule_source_warm(collector->rules);
    dispatcher_take(&collector->dispatcher, sample);
    if (++collector->taken_samples % SAMPLES_BETWEEN_TURNS ||
        !parking_count(collector->tracker.parking))
        return;
    errand_runner_tend(collector->tracker.errands);
    if (inbox_has_letters(collector->inbox))
        open_letters(collector);
    dispatcher_attend(&collector->dispatcher, PARKED_IN_A_TURN);
}

static void take_note(void *context, const struct sample_note *note)
{
    tally_note(((struct collector *)context)->dispatcher.tally, note);
}

static void take_memory_note(void *context, const struct memory_note *note)
{
    tally_note_memory(((struct collector *)context)->dispatcher.tally, note);
}

static void take_change(void *context, const struct change *change)
{
    struct collector *collector = context;
    tracker_apply(&collector->tracker, change);
    go_heaps_note(collector->dispatcher.go_heaps, change);
    task_watches_note(collector->dispatcher.tasks, change);
    if (collector->scout)
        heap_scout_note(collector->scout, change);
    collector->awaits_exec &= change->kind != CHANGE_EXEC && change->kind != CHANGE_LOST;
    if (change->kind == CHANGE_LOST) {
        collector->sideband_overflows++;
        kernel_namer_code_changed(collector->kernel_namer);
    } else if (change->kind == CHANGE_KERNEL_CODE) {
        struct kernel_code_change code = {change->time, change->start, change->end - change->start,
                                          change->path, change->is_removed};
        kernel_namer_note_code(collector->kernel_namer, &code);
    }
}

static void sweep(struct collector *collector, uint64_t settled)
{
    process_table_sweep(collector->tracker.processes, settled);
    cache_budget_sweep(&collector->runtime_caches, settled);
    object_ids evicted = {0};
    object_cache_sweep(file_finder_objects(collector->files), settled, &evicted);
    for (size_t i = 0; i < evicted.count; i++)
        rule_source_forget(collector->rules, evicted.items[i]);
    vec_free(&evicted);
    if (settled > MAX_PARKED_TIME)
        dispatcher_give_up(&collector->dispatcher, settled - MAX_PARKED_TIME);
    collector->next_sweep = settled + SWEEP_PERIOD * 9 / 10;
}

static struct backlog backlog(void *context)
{
    const struct parking *parking = ((struct collector *)context)->tracker.parking;
    return (struct backlog){.oldest = parking_oldest(parking),
                            .is_crowded = parking_is_half_full(parking)};
}

static void attend(struct collector *collector)
{
    open_letters(collector);
    dispatcher_attend(&collector->dispatcher, PARKED_AFTER_A_DRAIN);
}

static uint64_t next_due(struct collector *collector)
{
    uint64_t next_reading = go_heaps_attend(collector->dispatcher.go_heaps);
    uint64_t next_poll = task_watches_attend(collector->dispatcher.tasks);
    uint64_t next = errand_runner_tend(collector->tracker.errands);
    next = MIN(next, MIN(next_reading, next_poll));
    return parking_has_ready(collector->tracker.parking) ? collector->drained_at : next;
}

uint64_t collector_drain(struct collector *collector, const struct sample_stream *stream,
                         kind_set shed_kinds)
{
    struct sample_consumer consumer = {.sample = take_sample,
                                       .change = take_change,
                                       .note = take_note,
                                       .memory_note = take_memory_note,
                                       .backlog = backlog,
                                       .context = collector};
    collector->drained_at = clock_monotonic();
    collector->tracker.stream = stream;
    collector->heap_plans.maps = stream->heap_plans;
    tally_shed(collector->dispatcher.tally, shed_kinds);
    collector->warm_at = collector->taken_samples + SAMPLES_BEFORE_WARMING;
    uint64_t settled = stream->drain(stream->context, &consumer);
    task_watches_settle(collector->dispatcher.tasks, collector->drained_at);
    attend(collector);
    if (settled >= collector->next_sweep)
        sweep(collector, settled);
    return next_due(collector);
}

uint64_t collector_resume(struct collector *collector)
{
    attend(collector);
    return next_due(collector);
}

void collector_stop(struct collector *collector, uint64_t time)
{
    tally_stop(collector->dispatcher.tally, time);
    task_watches_stop(collector->dispatcher.tasks, time);
}

int collector_fd(const struct collector *collector)
{
    return inbox_fd(collector->inbox);
}

bool collector_has_parked_before(const struct collector *collector, uint64_t time)
{
    return parking_oldest(collector->tracker.parking) < time ||
           go_heaps_are_behind(collector->dispatcher.go_heaps, time);
}

void collector_give_up_parked(struct collector *collector)
{
    dispatcher_give_up(&collector->dispatcher, UINT64_MAX);
}

bool collector_batch_is_ripe(const struct collector *collector)
{
    return tally_is_ripe(collector->dispatcher.tally) ||
           kernel_namer_take_urgency(collector->kernel_namer);
}

void collector_end_profiles(struct collector *collector, kind_set kinds, struct reckoning reckoning)
{
    tally_reckon(collector->dispatcher.tally, kinds, reckoning);
    if (kinds & KIND_BIT(KIND_HEAP))
        go_heaps_reckon(collector->dispatcher.go_heaps, reckoning);
    task_watches_reckon(collector->dispatcher.tasks);
    listing_begin_profile(collector->dispatcher.listing);
}

uint64_t collector_next_victim(const struct collector *collector)
{
    return tally_next_victim(collector->dispatcher.tally);
}

struct batch *collector_take_victim(struct collector *collector)
{
    return tally_take_victim(collector->dispatcher.tally);
}

double collector_fullness(const struct collector *collector, enum profile_kind kind)
{
    return tally_fullness(collector->dispatcher.tally, kind);
}

struct batch *collector_take_batch(struct collector *collector, const struct source *source,
                                   uint64_t until)
{
    return tally_take_batch(collector->dispatcher.tally, source, MIN(until, collector->drained_at));
}

void collector_stats(const struct collector *collector, struct recorder_stats *stats)
{
    struct rule_source_stats rules = rule_source_stats(collector->rules);
    const struct object_cache *objects = file_finder_objects(collector->files);
    *stats = (struct recorder_stats){
        .counts = {.sideband_overflows = collector->sideband_overflows,
                   .parked_samples = collector->dispatcher.parked_samples,
                   .tasks = task_watches_counts(collector->dispatcher.tasks),
                   .rule_misses = rules.misses,
                   .rule_refusals = rules.refusals,
                   .stage_nanoseconds = {[STAGE_RULES] = rules.worker_cpu_time,
                                         [STAGE_READ] =
                                             errand_runner_cpu_time(collector->tracker.errands)},
                   .files_set_aside =
                       rules.files_set_aside + file_finder_timeouts(collector->files)},
        .processes = process_table_count(collector->tracker.processes),
        .go_heaps = go_heaps_count(collector->dispatcher.go_heaps),
        .files = object_cache_count(objects),
        .open_files = object_cache_open_count(objects),
        .unwind_rules = rules.cached_rules,
        .waiting_samples = parking_count(collector->tracker.parking),
        .waiting_bytes = parking_memory(collector->tracker.parking),
    };
    tally_stats(collector->dispatcher.tally, stats);
    memcpy(stats->workers + 1, rules.workers, sizeof(rules.workers));
}
