#include "recorder/recorder.h"

#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/thread.h"
#include "recorder/assembler.h"
#include "recorder/collector.h"
#include "sample/cpu_source.h"
#include "sample/host.h"
#include "sample/off_cpu_source.h"
#include "sample/probe_source.h"
#include "worker/client/probe_target.h"

// How often the threads wake when nothing presses, and how large one profile may grow.
struct pace {
    uint64_t drain_period, naming_period;
    size_t max_profile_memory;
};

static const struct pace interactive_pace = {200 * MILLISECOND, 4 * SECOND, GIB};
// Naming waits for the end of the usual interval, so that each address is looked at once.
static const struct pace continuous_pace = {2 * SECOND, 15 * SECOND, 32 * MIB};

// On a host with many CPUs, a profile may be larger than that.
#define PROFILE_MEMORY_PER_HERTZ (24 * KIB)
#define MAX_SCALED_PROFILE_MEMORY (128 * MIB)

// Locks are taken in the order of their fields.
struct recorder {
    struct pace pace;
    const struct source *source; // the sampler's
    struct namer *namer;         // may be NULL
    struct kernel_namer *kernel_namer;
    pthread_t threads[2];
    size_t thread_count;
    _Atomic bool is_ending, is_full;

    pthread_mutex_t naming;
    struct assembler *assembler;
    struct recorder_stats reported; // at the end of the last profile

    // A thread that drains without pause would keep `draining` to itself, but for `turn`.
    pthread_mutex_t turn, draining;
    struct sampler *sampler;
    struct collector *collector;
    uint64_t stopped_at;

    pthread_mutex_t status;
    pthread_cond_t wake_namer;
    struct recorder_stats stats;
    uint64_t named_at;
    bool is_ripe;
};

static void begin_draining(struct recorder *recorder)
{
    LOCK_SCOPE(&recorder->turn);
    pthread_mutex_lock(&recorder->draining);
}

// Lets go of `draining`, and returns the counts up to here.
static struct recorder_stats end_draining(struct recorder *recorder)
{
    struct recorder_stats stats;
    struct sampler_stats sampler = sampler_stats(recorder->sampler);
    collector_stats(recorder->collector, &stats);
    stats.losses[LOSS_RING_FULL] = sampler.ring_full;
    stats.bpf_nanoseconds = sampler.bpf_nanoseconds;
    stats.cpus = sampler.cpus;
    stats.kernel_buffer_bytes = sampler.buffer_bytes;
    stats.last_drain = clock_monotonic();

    LOCK_SCOPE(&recorder->status);
    recorder->stats = stats;
    recorder->is_ripe = collector_batch_is_ripe(recorder->collector);
    if (recorder->is_ripe)
        pthread_cond_signal(&recorder->wake_namer);
    pthread_mutex_unlock(&recorder->draining);
    return stats;
}

static void *keep_draining(void *argument)
{
    struct recorder *recorder = argument;
    while (!recorder->is_ending) {
        sampler_wait(recorder->sampler, clock_monotonic() + recorder->pace.drain_period);
        begin_draining(recorder);
        collector_drain(recorder->collector, recorder->sampler, recorder->is_full);
        end_draining(recorder);
    }
    return NULL;
}

// Moves what has been collected into the profile. The caller holds `naming`.
static struct recorder_stats assemble(struct recorder *recorder, bool drains_first)
{
    begin_draining(recorder);
    uint64_t now = clock_monotonic();
    if (drains_first)
        collector_drain(recorder->collector, recorder->sampler, recorder->is_full);
    uint64_t until = recorder->stopped_at ? recorder->stopped_at : now;
    CLEANUP(batch_freep)
    struct batch *batch = collector_take_batch(recorder->collector, recorder->source, until);
    struct recorder_stats stats = end_draining(recorder);

    assembler_add(recorder->assembler, batch, until);
    size_t for_rate = recorder->source->rate * stats.cpus * PROFILE_MEMORY_PER_HERTZ;
    recorder->is_full =
        assembler_memory(recorder->assembler) >
        MAX(recorder->pace.max_profile_memory, MIN(for_rate, MAX_SCALED_PROFILE_MEMORY));
    LOCK_SCOPE(&recorder->status);
    recorder->named_at = now;
    return stats;
}

static bool wait_until_naming_is_due(struct recorder *recorder)
{
    LOCK_SCOPE(&recorder->status);
    while (!recorder->is_ending && !recorder->is_ripe &&
           clock_monotonic() < recorder->named_at + recorder->pace.naming_period)
        condition_wait_until(&recorder->wake_namer, &recorder->status,
                             recorder->named_at + recorder->pace.naming_period);
    return !recorder->is_ending;
}

static void *keep_naming(void *argument)
{
    struct recorder *recorder = argument;
    while (wait_until_naming_is_due(recorder)) {
        LOCK_SCOPE(&recorder->naming);
        assemble(recorder, false);
    }
    return NULL;
}

struct profile *recorder_take_profile(struct recorder *recorder)
{
    LOCK_SCOPE(&recorder->naming);
    struct recorder_stats stats = assemble(recorder, true), *before = &recorder->reported;
    struct profile *profile = assembler_take(recorder->assembler);
    recorder->is_full = false;
    profile_add_comment(profile, "profd " PROFD_VERSION);
    profile_add_comment(profile, "lost samples: %" PRIu64,
                        recorder_stats_lost(&stats) - recorder_stats_lost(before));
    profile_add_comment(profile, "truncated samples: %" PRIu64,
                        recorder_stats_truncated(&stats) - recorder_stats_truncated(before));
    *before = stats;
    return profile;
}

void recorder_stop(struct recorder *recorder)
{
    begin_draining(recorder);
    if (!recorder->stopped_at)
        recorder->stopped_at = clock_monotonic();
    sampler_stop(recorder->sampler);
    end_draining(recorder);
}

void recorder_set_deadline(struct recorder *recorder, uint64_t deadline)
{
    if (recorder->namer)
        namer_set_deadline(recorder->namer, deadline);
}

const struct source *recorder_source(const struct recorder *recorder)
{
    return recorder->source;
}

struct recorder_stats recorder_stats(struct recorder *recorder)
{
    struct namer_stats names =
        recorder->namer ? namer_stats(recorder->namer) : (struct namer_stats){0};
    LOCK_SCOPE(&recorder->status);
    struct recorder_stats stats = recorder->stats;
    stats.named_addresses = names.cached_addresses;
    stats.files_set_aside += names.files_set_aside;
    stats.workers[0] = names.worker;
    return stats;
}

static int prepare_process(const struct recorder_settings *settings, struct error *error)
{
    // Other programs' stacks must not end up in a core dump. The limit covers the instants in which
    // a thread changes its identity; unlike 0, a limit of 1 stops a dump into a pipe too.
    prctl(PR_SET_DUMPABLE, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    // Each CPU takes up to three descriptors, and each file that is being sampled one.
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    host_quiet_libbpf();
    if (settings->maps == MAPS_QUERY && !maps_query_is_supported())
        return error_set(
            error, ENOTSUP,
            "this kernel has no PROCMAP_QUERY (use --maps auto, or Linux 6.11 or later)");
    return 0;
}

static struct source *open_source(const struct recorder_settings *settings, struct error *error)
{
    struct probe_target *probe = settings->probe;
    if (probe)
        return probe_source_new(&probe->sites, probe->spec.file ? probe->fd : -1, probe->spec.mode,
                                error);
    if (settings->off_cpu)
        return off_cpu_source_new(settings->continuous, !settings->is_command_held, error);
    return cpu_source_new(settings->frequency, settings->continuous, error);
}

static int start(struct recorder *recorder, const struct recorder_settings *settings,
                 struct error *error)
{
    recorder->kernel_namer = kernel_namer_new(settings->symbols);
    if (settings->symbols != SYMBOLS_NONE)
        recorder->namer =
            namer_new(&(struct namer_options){.level = settings->symbols,
                                              .debug_dirs = &settings->debug_dirs,
                                              .debuginfod_urls = &settings->debuginfod_urls,
                                              .waits_for_downloads = !settings->continuous,
                                              .scale = recorder_cache_scale(settings)});
    recorder->collector = collector_new(settings, recorder->kernel_namer, error);
    struct source *source = recorder->collector ? open_source(settings, error) : NULL;
    if (!source)
        return -EIO;
    struct sampler_options sampling = {
        .pids = settings->pids,
        .pid_count = settings->pid_count,
        .no_children = settings->no_children,
        .cgroups = &settings->cgroups,
        .excluded_cgroups = &settings->excluded_cgroups,
        .cpus = settings->cpus,
        .skip_isolated_cpus = settings->skip_isolated_cpus,
        .allow_unsafe_kernel = settings->allow_unsafe_kernel,
        .continuous = settings->continuous,
        .wants_exec_paths = settings->excluded_comms.count > 0,
    };
    recorder->source = source;
    recorder->sampler = sampler_new(source, &sampling, error);
    if (!recorder->sampler)
        return -EIO;
    recorder->assembler =
        assembler_new(source, &settings->labels, recorder->namer, recorder->kernel_namer);
    recorder->named_at = clock_monotonic();
    begin_draining(recorder);
    end_draining(recorder);

    if (thread_start(&recorder->threads[0], "profd-drain", keep_draining, recorder, error) < 0)
        return -EAGAIN;
    recorder->thread_count++;
    if (thread_start(&recorder->threads[1], "profd-assemble", keep_naming, recorder, error) < 0)
        return -EAGAIN;
    recorder->thread_count++;
    return 0;
}

struct recorder *recorder_new(const struct recorder_settings *settings, struct error *error)
{
    CLEANUP(recorder_freep) struct recorder *recorder = NEW(struct recorder);
    *recorder = (struct recorder){
        .pace = settings->continuous ? continuous_pace : interactive_pace,
        .naming = PTHREAD_MUTEX_INITIALIZER,
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .draining = PTHREAD_MUTEX_INITIALIZER,
        .status = PTHREAD_MUTEX_INITIALIZER,
        .wake_namer = PTHREAD_COND_INITIALIZER,
    };
    if (prepare_process(settings, error) < 0 || start(recorder, settings, error) < 0)
        return NULL;
    return TAKE_PTR(recorder);
}

static void end_threads(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->status);
    recorder->is_ending = true;
    pthread_cond_signal(&recorder->wake_namer);
    pthread_mutex_unlock(&recorder->status);
    recorder_set_deadline(recorder, clock_monotonic());
    if (recorder->sampler)
        sampler_interrupt(recorder->sampler);
    while (recorder->thread_count)
        pthread_join(recorder->threads[--recorder->thread_count], NULL);
}

void recorder_free(struct recorder *recorder)
{
    end_threads(recorder);
    if (recorder->assembler)
        assembler_free(recorder->assembler);
    if (recorder->sampler)
        sampler_free(recorder->sampler);
    if (recorder->collector)
        collector_free(recorder->collector);
    if (recorder->namer)
        namer_free(recorder->namer);
    if (recorder->kernel_namer)
        kernel_namer_free(recorder->kernel_namer);
    free(recorder);
}
