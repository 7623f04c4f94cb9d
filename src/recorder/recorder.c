#include "recorder/recorder.h"

#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/priority.h"
#include "base/thread.h"
#include "recorder/assembler.h"
#include "recorder/drainer.h"
#include "sample/host.h"

// How large one profile may grow. Samples are thinned from half of that on.
#define MAX_PROFILE_MEMORY GIB
#define MAX_CONTINUOUS_PROFILE_MEMORY (48 * MIB)
// On a host with many CPUs, it may be larger than that.
#define PROFILE_MEMORY_PER_HERTZ (36 * KIB)
#define MAX_SCALED_PROFILE_MEMORY (192 * MIB)
// That their owner has not taken yet. More are dropped.
#define MAX_LAST_WORDS 16

struct recorder {
    kind_set kinds;
    size_t max_profile_memory;
    struct namer *namer; // may be NULL
    struct kernel_namer *kernel_namer;
    struct drainer *drainer;
    pthread_t thread; // assembles the harvests that come between two profiles
    bool has_thread;
    _Atomic uint64_t assembling_time; // CPU time, on whichever thread

    pthread_mutex_t assembling;
    struct assembler *assemblers[KIND_COUNT];
    struct source_counts reported[KIND_COUNT]; // at the end of the last profile

    void (*hear_last_words)(void *context);
    void *context;
    pthread_mutex_t last_words_mutex;
    VEC(struct profile *) last_words;
};

static double fullness(const struct recorder *recorder, enum profile_kind kind, uint64_t cpus)
{
    size_t for_rate = recorder_source(recorder, kind)->rate * cpus * PROFILE_MEMORY_PER_HERTZ;
    size_t limit = MAX(recorder->max_profile_memory, MIN(for_rate, MAX_SCALED_PROFILE_MEMORY));
    return (double)assembler_memory(recorder->assemblers[kind]) / (double)limit;
}

static struct profile *finish_profile(struct recorder *recorder, enum profile_kind kind,
                                      const struct source_counts *counts)
{
    struct profile *profile = assembler_take(recorder->assemblers[kind]);
    struct source_counts *before = &recorder->reported[kind];
    profile_add_comment(profile, "profd " PROFD_VERSION);
    profile_add_comment(profile, "lost samples: %" PRIu64,
                        source_counts_lost(counts) - source_counts_lost(before));
    profile_add_comment(profile, "truncated samples: %" PRIu64,
                        source_counts_truncated(counts) - source_counts_truncated(before));
    uint64_t thinned = source_counts_thinned(counts) - source_counts_thinned(before);
    if (thinned)
        profile_add_comment(profile, PROFILE_THINNED_COMMENT "%" PRIu64, thinned);
    *before = *counts;
    return profile;
}

static void assemble_last_words(struct recorder *recorder, const struct harvest *harvest)
{
    struct assembler *assembler = recorder->assemblers[KIND_OOM];
    assembler_restart(assembler, harvest->killed_at);
    assembler_add(assembler, harvest->batches[KIND_OOM], harvest->killed_at + MILLISECOND);
    CLEANUP(profile_freep) struct profile *profile = assembler_take(assembler);
    profile_add_comment(profile, "profd " PROFD_VERSION);
    {
        LOCK_SCOPE(&recorder->last_words_mutex);
        if (recorder->last_words.count < MAX_LAST_WORDS && profile_sample_count(profile))
            vec_push(&recorder->last_words, TAKE_PTR(profile));
    }
    if (recorder->hear_last_words)
        recorder->hear_last_words(recorder->context);
}

struct profile *recorder_take_last_words(struct recorder *recorder)
{
    LOCK_SCOPE(&recorder->last_words_mutex);
    if (!recorder->last_words.count)
        return NULL;
    struct profile *oldest = recorder->last_words.items[0];
    vec_splice(&recorder->last_words, 0, 1, NULL, 0);
    return oldest;
}

// Adds the drainer's harvest to the profiles, and at a cut takes those of the kinds `wanted`. The
// caller holds `assembling`.
static void assemble(struct recorder *recorder, kind_set wanted, struct profile **profiles)
{
    const struct harvest *harvest = drainer_harvest(recorder->drainer);
    if (!harvest)
        return;
    uint64_t cpu_before = clock_thread_cpu();
    struct assembly_load load = {0};
    if (harvest->batches[KIND_OOM])
        assemble_last_words(recorder, harvest);
    FOR_EACH_KIND (kind, recorder->kinds) {
        assembler_add(recorder->assemblers[kind], harvest->batches[kind], harvest->until);
        if (harvest->is_cut && wanted & KIND_BIT(kind))
            profiles[kind] = finish_profile(recorder, kind, &harvest->stats.counts.of[kind]);
        load.fullness[kind] = fullness(recorder, kind, harvest->stats.cpus);
    }
    load.naming_time = recorder->namer ? namer_stats(recorder->namer).worker_cpu_time : 0;
    drainer_set_load(recorder->drainer, &load);
    drainer_release(recorder->drainer);
    recorder->assembling_time += clock_thread_cpu() - cpu_before;
}

static void *keep_assembling(void *argument)
{
    struct recorder *recorder = argument;
    while (drainer_await_harvest(recorder->drainer)) {
        LOCK_SCOPE(&recorder->assembling);
        assemble(recorder, 0, NULL);
    }
    return NULL;
}

void recorder_take_profiles(struct recorder *recorder, kind_set kinds,
                            struct profile *profiles[KIND_COUNT])
{
    memset(profiles, 0, sizeof(struct profile *[KIND_COUNT]));
    kinds &= recorder->kinds;
    if (!kinds)
        return;
    LOCK_SCOPE(&recorder->assembling);
    drainer_ask_for_cut(recorder->drainer, kinds);
    while (!profiles[__builtin_ctz(kinds)])
        assemble(recorder, kinds, profiles);
}

struct profile *recorder_take_profile(struct recorder *recorder, enum profile_kind kind)
{
    struct profile *profiles[KIND_COUNT];
    recorder_take_profiles(recorder, KIND_BIT(kind), profiles);
    return profiles[kind];
}

void recorder_stop(struct recorder *recorder)
{
    drainer_stop(recorder->drainer);
}

void recorder_set_deadline(struct recorder *recorder, uint64_t deadline)
{
    drainer_set_deadline(recorder->drainer, deadline);
    if (recorder->namer)
        namer_set_deadline(recorder->namer, deadline);
}

const struct source *recorder_source(const struct recorder *recorder, enum profile_kind kind)
{
    return drainer_source(recorder->drainer, kind);
}

struct recorder_stats recorder_stats(struct recorder *recorder)
{
    struct namer_stats names =
        recorder->namer ? namer_stats(recorder->namer) : (struct namer_stats){0};
    struct recorder_stats stats = drainer_stats(recorder->drainer);
    stats.named_addresses = names.cached_addresses;
    stats.counts.files_set_aside += names.files_set_aside;
    stats.counts.stage_nanoseconds[STAGE_ASSEMBLE] = recorder->assembling_time;
    stats.counts.stage_nanoseconds[STAGE_NAMES] = names.worker_cpu_time;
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
    priority_raise();
    host_quiet_libbpf();
    if (settings->maps == MAPS_QUERY && !maps_query_is_supported())
        return error_set(
            error, ENOTSUP,
            "this kernel has no PROCMAP_QUERY (use --maps auto, or Linux 6.11 or later)");
    return 0;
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
    recorder->drainer = drainer_new(settings, recorder->kernel_namer, error);
    if (!recorder->drainer)
        return -EIO;
    FOR_EACH_KIND (kind, recorder->kinds)
        recorder->assemblers[kind] = assembler_new(kind, recorder_source(recorder, kind), settings,
                                                   recorder->namer, recorder->kernel_namer);
    if (recorder->kinds & KIND_BIT(KIND_MEMORY))
        recorder->assemblers[KIND_OOM] =
            assembler_new(KIND_OOM, recorder_source(recorder, KIND_MEMORY), settings,
                          recorder->namer, recorder->kernel_namer);
    int result =
        thread_start(&recorder->thread, "profd-assemble", keep_assembling, recorder, error);
    recorder->has_thread = result == 0;
    return result;
}

struct recorder *recorder_new(const struct recorder_settings *settings, struct error *error)
{
    CLEANUP(recorder_freep) struct recorder *recorder = NEW(struct recorder);
    *recorder = (struct recorder){
        .kinds = settings->kinds,
        .max_profile_memory =
            settings->continuous ? MAX_CONTINUOUS_PROFILE_MEMORY : MAX_PROFILE_MEMORY,
        .assembling = PTHREAD_MUTEX_INITIALIZER,
        .hear_last_words = settings->hear_last_words,
        .context = settings->context,
        .last_words_mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    if (prepare_process(settings, error) < 0 || start(recorder, settings, error) < 0)
        return NULL;
    return TAKE_PTR(recorder);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    if (recorder->has_thread) {
        recorder_set_deadline(recorder, clock_monotonic());
        drainer_dismiss(recorder->drainer);
        pthread_join(recorder->thread, NULL);
    }
    FOR_EACH_KIND (kind, ALL_KINDS)
        assembler_free(recorder->assemblers[kind]);
    VEC_FOREACH (profile, &recorder->last_words)
        profile_free(*profile);
    vec_free(&recorder->last_words);
    drainer_free(recorder->drainer);
    namer_free(recorder->namer);
    kernel_namer_free(recorder->kernel_namer);
    free(recorder);
}
