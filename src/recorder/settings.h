// What to record. `record`, `run` and `top` embed this in their own settings.
#pragma once

#include <sys/types.h>

#include "base/options.h"
#include "base/units.h"
#include "process/maps_source.h"
#include "process/selection.h"
#include "profile/kind.h"
#include "symbol/level.h"
#include "worker/client/debuginfod_option.h"

// cpu-clock goes to 100 kHz, but past this the interrupts alone would take a tenth of each CPU.
#define RECORDER_MAX_FREQUENCY 10000

struct recorder_settings {
    // With neither PIDs nor cgroups, all that is visible in profd's PID namespace is sampled.
    const pid_t *pids; // with their threads
    size_t pid_count;
    bool no_children;             // else their descendants too, running or started later
    bool is_command_held;         // the one PID waits for profd, which is no wait of the command's
    string_list cgroups;          // cgroup v2 directories, with all below them
    string_list excluded_cgroups; // the nearest listed ancestor decides
    struct selection selection;   // of those, by name
    char *cpus;                   // a list such as "0-3,8"; NULL for all
    bool skip_isolated_cpus;      // when `cpus` is NULL

    kind_set kinds;
    // For KIND_PROBE, or for the slow calls of KIND_WALL. They must outlive the recorder.
    const struct probed_function *probes;
    size_t probe_count;
    // For KIND_HEAP: files whose probes are wanted before any process maps them. May be NULL.
    const string_list *heap_files;
    bool with_wakers;  // for KIND_OFF_CPU and KIND_WALL
    const char *event; // for KIND_EVENT, as perf names it

    uint64_t frequency;
    uint64_t max_cpu; // of all the host's CPUs, in parts of ONE_PERCENT
    enum symbols_level symbols;
    enum maps_source maps;
    string_list debug_dirs;
    string_list debuginfod_urls;
    string_list labels; // KEY=VALUE
    bool allow_unsafe_kernel;
    // For a daemon: wake rarely, keep buffers small, and wait for cgroups that do not exist yet.
    bool continuous;
    // Called on any thread when there are last words to take; may be NULL.
    void (*hear_last_words)(void *context);
    void *context;
};

// The factor for the bounds of caches: a daemon that takes more samples meets more code.
size_t recorder_cache_scale(const struct recorder_settings *settings);
// max-cpu, in CPUs.
double recorder_cpu_ceiling(const struct recorder_settings *settings);

// The value that `labels` gives to host, or NULL.
const char *recorder_given_host(const struct recorder_settings *settings);

int recorder_check_label(const char *text, struct error *error);

// The rows of an option table that fill a `struct recorder_settings` at `base`.
// clang-format off
#define RECORDER_FIELD(base, field) ((base) + offsetof(struct recorder_settings, field))
#define RECORDER_OPTIONS(base, default_frequency, default_max_cpu, default_symbols) \
    {"frequency", 'F', OPTION_NUMBER, RECORDER_FIELD(base, frequency), "HZ", default_frequency, \
     "samples per second on each CPU", .min = 1, .max = RECORDER_MAX_FREQUENCY}, \
    {"max-cpu", 0, OPTION_PERCENT, RECORDER_FIELD(base, max_cpu), "PERCENT", default_max_cpu, \
     "the most that profd takes of all CPUs in a minute; past it, samples are thinned", \
     .min = ONE_PERCENT / 1000, .max = 100 * ONE_PERCENT}, \
    {"symbols", 0, OPTION_CHOICE, RECORDER_FIELD(base, symbols), NULL, default_symbols, \
     "full adds source lines and inlined calls to the names", .choices = SYMBOLS_LEVEL_NAMES}, \
    {"maps", 0, OPTION_CHOICE, RECORDER_FIELD(base, maps), NULL, "auto", \
     "where the mappings of running processes come from", .choices = MAPS_SOURCE_NAMES}, \
    {"debug-dir", 0, OPTION_LIST, RECORDER_FIELD(base, debug_dirs), "DIR", \
     .help = "one more place for separate debug files; repeatable"}, \
    DEBUGINFOD_OPTION(RECORDER_FIELD(base, debuginfod_urls)), \
    {"label", 0, OPTION_LIST, RECORDER_FIELD(base, labels), "KEY=VALUE", \
     .help = "a label for every sample; repeatable", .check = recorder_check_label}, \
    {"allow-unsafe-kernel", 0, OPTION_SWITCH, RECORDER_FIELD(base, allow_unsafe_kernel), \
     .help = "run on a kernel version that profiling can freeze, because this one is patched"}
// clang-format on
