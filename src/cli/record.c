#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/notices.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/named_targets.h"
#include "cli/record_heap.h"
#include "cli/record_naming.h"
#include "cli/record_probes.h"
#include "cli/record_summary.h"
#include "cli/record_upload.h"
#include "cli/targets.h"
#include "profile/pprof.h"
#include "recorder/recorder.h"
#include "recorder/sources.h"
#include "report/file_name.h"
#include "sample/host_events.h"

#define PROGRESS_PERIOD (500 * MILLISECOND)
// After Ctrl-C, which the command gets too, how long it has to end and give its status.
#define COMMAND_GRACE (2 * SECOND)

struct record_settings {
    struct recorder_settings recorder;
    string_list pids;
    bool all;
    char *user;
    uint64_t duration;
    char *output;
    struct upload_settings upload;
    bool wall, off_cpu, memory, heap;
    string_list probes, events;
    uint64_t slower_than;
    bool lists_events;
};

#define FIELD(name) offsetof(struct record_settings, name)

static const struct option_spec options[] = {
    {"pid", 'p', OPTION_LIST, FIELD(pids), "PID[,PID...]",
     .help = "running processes, with their threads and descendants", .check = targets_check_pids},
    {"no-children", 0, OPTION_SWITCH, FIELD(recorder.no_children),
     .help = "leave out the descendants of -p or the command"},
    {"all", 'a', OPTION_SWITCH, FIELD(all), .help = "all processes"},
    {"cgroup", 0, OPTION_LIST, FIELD(recorder.cgroups), "PATH",
     .help = "a cgroup v2 directory, with all below it"},
    NAMED_TARGET_OPTIONS(FIELD(recorder)),
    {"user", 0, OPTION_TEXT, FIELD(user), "NAME",
     .help = "run the command as this user (default: profd's own, which under sudo is root)"},
    {"duration", 'd', OPTION_DURATION, FIELD(duration), "TIME",
     .help = "how long to record (default: until the target ends or Ctrl-C)", .min = MILLISECOND},
    {"output", 'o', OPTION_TEXT, FIELD(output), "FILE", "profd.pb.gz",
     .help = "where the profile goes; - is standard output", .check = file_name_check_pprof},
    {"wall", 0, OPTION_SWITCH, FIELD(wall),
     .help = "all of each thread's time, running or waiting, instead of CPU time"},
    {"off-cpu", 0, OPTION_SWITCH, FIELD(off_cpu),
     .help = "time spent waiting, instead of CPU time"},
    {"wakers", 0, OPTION_SWITCH, FIELD(recorder.with_wakers),
     .help =
         "with --wall, --off-cpu or --slower-than: each wait has the stack of whoever ended it"},
    {"memory", 0, OPTION_SWITCH, FIELD(memory),
     .help = "resident memory, by the code that first touched it, instead of CPU time"},
    {"heap", 0, OPTION_SWITCH, FIELD(heap),
     .help = "live allocations, by the code that made them; a command gets a sampler preloaded"},
    {"probe", 0, OPTION_LIST, FIELD(probes), "FILE:FUNC[:entry|:return]",
     .help = "calls of a function, instead of CPU time; FILE may be \"kernel\"; repeatable",
     .check = probe_spec_check},
    {"slower-than", 0, OPTION_DURATION, FIELD(slower_than), "TIME",
     .help = "with --probe: the wall time inside each call that takes longer", .min = MICROSECOND},
    {"event", 'e', OPTION_LIST, FIELD(events), "NAME",
     .help = "a software event, tracepoint or hardware counter by perf's name, instead of CPU time",
     .check = option_check_not_empty},
    {"list-events", 0, OPTION_SWITCH, FIELD(lists_events),
     .help = "print the events that this host has, and record nothing"},
    RECORDER_OPTIONS(FIELD(recorder), "99", "25%", "full"),
    UPLOAD_OPTIONS(FIELD(upload)),
    {0},
};

struct recording {
    struct record_settings *settings;
    struct targets targets;
    struct account account;
    string_list heap_files;
    struct record_probes probes;
    struct output_file *output;
    enum profile_kind kind;
    struct recorder *recorder;
    struct uploader *uploader;
    int signals;
};

static void recording_free(struct recording *recording)
{
    recorder_freep(&recording->recorder);
    uploader_freep(&recording->uploader);
    record_probes_free(&recording->probes);
    output_file_freep(&recording->output);
    targets_free(&recording->targets);
    account_free(&recording->account);
    string_list_free(&recording->heap_files);
    closep(&recording->signals);
}

static bool writes_to_stdout(const struct record_settings *settings)
{
    return text_equal(settings->output, "-");
}

static kind_set asked_kinds(const struct record_settings *settings)
{
    const bool is_asked[KIND_COUNT] = {
        [KIND_OFF_CPU] = settings->off_cpu,
        [KIND_PROBE] = settings->probes.count && !settings->slower_than,
        [KIND_EVENT] = settings->events.count,
        [KIND_MEMORY] = settings->memory,
        [KIND_HEAP] = settings->heap,
        [KIND_WALL] = settings->wall || settings->slower_than,
    };
    kind_set kinds = 0;
    FOR_EACH_KIND (kind, ALL_KINDS)
        kinds |= is_asked[kind] ? KIND_BIT(kind) : 0;
    return kinds ?: KIND_BIT(KIND_CPU);
}

static int check_usage(const struct record_settings *settings, const struct arguments *arguments)
{
    int targets = !!settings->pids.count + settings->all + !!settings->recorder.cgroups.count +
                  selection_is_narrow(&settings->recorder.selection) + !!arguments->after_dashes;
    if (targets != 1)
        return command_misused("record",
                               "give %s of -p PID, -a, --cgroup PATH and -- COMMAND, or else "
                               "--name, --unit, --container or --pod",
                               targets ? "only one" : "one");
    if (settings->recorder.no_children && !settings->pids.count && !arguments->after_dashes)
        return command_misused("record", "--no-children needs -p PID or -- COMMAND");
    if (settings->user && !arguments->after_dashes)
        return command_misused("record", "--user needs -- COMMAND, which it runs as that user");
    if (settings->probes.count > MAX_PROBED_FUNCTIONS)
        return command_misused("record", "give --probe at most %d times", MAX_PROBED_FUNCTIONS);
    if (settings->slower_than && !settings->probes.count)
        return command_misused("record", "--slower-than needs --probe FILE:FUNC");
    VEC_FOREACH (text, &settings->probes) {
        CLEANUP(probe_spec_free) struct probe_spec spec;
        if (probe_spec_parse(*text, &spec, NULL) == 0 && settings->slower_than &&
            spec.mode != PROBE_CALLS)
            return command_misused("record", "--slower-than needs whole calls, so leave out %s",
                                   strrchr(*text, ':'));
    }
    if (settings->events.count > 1)
        return command_misused("record", "give only one --event");
    kind_set kinds = asked_kinds(settings), later_kinds = kinds & (kinds - 1);
    if (later_kinds)
        return command_misused("record", "give only one of --%s and --%s",
                               KINDS[__builtin_ctz(later_kinds)].name,
                               KINDS[__builtin_ctz(kinds)].name);
    if (settings->recorder.with_wakers && !(kinds & (KIND_BIT(KIND_OFF_CPU) | KIND_BIT(KIND_WALL))))
        return command_misused("record", "--wakers needs --wall or --off-cpu");
    if (arguments->after_dashes && !*arguments->after_dashes)
        return command_misused("record", "no command follows --");
    if (writes_to_stdout(settings) && isatty(STDOUT_FILENO))
        return command_misused("record", "a profile is binary: redirect it, or use -o FILE");
    struct error error;
    VEC_FOREACH (directory, &settings->recorder.debug_dirs) {
        if (command_check_directory(*directory, &error) < 0)
            return command_misused("record", "--debug-dir: %s", error.text);
    }
    return EXIT_DONE;
}

// Ends up with the signals that end a recording blocked, and `previous` as the mask was.
static int catch_signals(sigset_t *previous)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    // Under nohup a hangup is to change nothing.
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&ending, SIGHUP);
    sigset_t blocked = ending;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, previous);
    return signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
}

// All that can be refused is, before the command runs.
static int begin(struct recording *recording, char **command, struct error *error)
{
    struct record_settings *settings = recording->settings;
    struct targets *targets = &recording->targets;
    recording->output = output_file_open(settings->output, OUTPUT_MODE, error);
    if (!recording->output) {
        error_cure(error, "choose another file with -o");
        return -EIO;
    }
    output_file_give_to_caller(recording->output);

    if (record_probes_open(&recording->probes, &settings->probes, settings->slower_than,
                           &settings->recorder.debug_dirs, error) < 0)
        return -ENOENT;
    settings->recorder.probes = recording->probes.functions.items;
    settings->recorder.probe_count = recording->probes.functions.count;

    // A probe counts calls in the kernel, before a process's name could be looked at.
    if (named_targets_find(&settings->recorder, settings->probes.count ? targets : NULL, error) < 0)
        return -ESRCH;

    struct launch launch = {.argv = command,
                            .account = settings->user ? &recording->account : NULL,
                            .output_to_stderr = writes_to_stdout(settings)};
    settings->recorder.heap_files = &recording->heap_files;
    if (settings->heap && command &&
        record_heap_prepare(&launch, &recording->heap_files, error) < 0)
        return -ENOTSUP;
    recording->signals = catch_signals(&launch.signal_mask);
    if (targets_add_pids(targets, &settings->pids, error) < 0 ||
        (command && targets_add_command(targets, &launch, error) < 0))
        return -ESRCH;
    settings->recorder.pids = targets->pids.items;
    settings->recorder.is_command_held = command;
    settings->recorder.pid_count = targets->pids.count;
    settings->recorder.event = settings->events.count ? settings->events.items[0] : NULL;
    recording->kind = __builtin_ctz(asked_kinds(settings));
    settings->recorder.kinds = KIND_BIT(recording->kind);
    notices_hold();
    recording->recorder = recorder_new(&settings->recorder, error);
    if (!recording->recorder ||
        (settings->heap && record_heap_check(recording->recorder, targets, error) < 0))
        return -EIO;
    return targets_release(targets, error);
}

static enum wait_outcome record(struct recording *recording)
{
    uint64_t duration = recording->settings->duration, start = clock_monotonic();
    uint64_t end = duration ? start + duration : UINT64_MAX;
    bool shows_progress = isatty(STDERR_FILENO);
    if (!shows_progress && !recording->targets.command)
        log_message("recording%s", duration ? "" : "; SIGINT or SIGTERM ends it");
    enum wait_outcome outcome;
    do {
        uint64_t now = clock_monotonic();
        if (shows_progress && (now - start >= PROGRESS_PERIOD || !recording->targets.command)) {
            struct recorder_stats stats = recorder_stats(recording->recorder);
            record_show_progress(stats.counts.of[recording->kind].samples, now - start, duration);
        }
        outcome = targets_wait(&recording->targets, recording->signals,
                               shows_progress ? MIN(end, now + PROGRESS_PERIOD) : end);
    } while (outcome == WAIT_TIMED_OUT && clock_monotonic() < end);
    recorder_stop(recording->recorder);
    if (shows_progress)
        record_clear_progress();
    return outcome;
}

static int deliver(struct recording *recording, enum wait_outcome outcome, struct error *error)
{
    const struct record_settings *settings = recording->settings;
    CLEANUP(profile_freep)
    struct profile *profile = record_finish_naming(recording->recorder, recording->kind,
                                                   recording->signals, outcome == WAIT_SIGNALLED);
    struct recorder_stats stats = recorder_stats(recording->recorder);
    if (settings->probes.count)
        record_probes_settle(&recording->probes,
                             source_probes(recorder_source(recording->recorder, recording->kind)),
                             profile);
    recorder_free(TAKE_PTR(recording->recorder));
    if (pprof_write(profile, output_file_fd(recording->output), error) < 0) {
        error_wrap(error, "%s", settings->output);
        return -EIO;
    }
    if (output_file_commit(recording->output, error) < 0)
        return -EIO;
    output_file_free(TAKE_PTR(recording->output));
    const char *path = writes_to_stdout(settings) ? NULL : settings->output;
    record_probes_show(&recording->probes, stats.counts.of[KIND_PROBE].samples, profile);
    record_show_summary(profile, recording->kind, &stats, path);
    if (!recording->uploader)
        return 0;
    return record_upload(recording->uploader, profile, path, recording->signals, error);
}

// profd never signals its target, so a command that outlasts the recording is waited for.
static int await_command(struct recording *recording, enum wait_outcome outcome)
{
    struct targets *targets = &recording->targets;
    if (outcome == WAIT_TIMED_OUT) {
        log_message("waiting for %s to end", targets->command);
        outcome = targets_wait(targets, recording->signals, UINT64_MAX);
    }
    if (outcome == WAIT_SIGNALLED)
        outcome = targets_wait(targets, recording->signals, clock_monotonic() + COMMAND_GRACE);
    if (outcome == WAIT_ENDED)
        return targets_command_status(targets);
    log_message("%s runs on as process %d", targets->command, targets->pids.items[0]);
    return EXIT_DONE;
}

static int list_events(void)
{
    CLEANUP(string_list_free) string_list names = {0};
    struct error error;
    int result = host_events_list(&names, &error);
    VEC_FOREACH (name, &names)
        puts(*name);
    return result < 0 ? command_failed(&error) : EXIT_DONE;
}

static int run(void *settings, const struct arguments *arguments, UNUSED char **argv)
{
    if (((struct record_settings *)settings)->lists_events)
        return list_events();
    int status = check_usage(settings, arguments);
    if (status != EXIT_DONE)
        return status;
    CLEANUP(recording_free) struct recording recording = {.settings = settings, .signals = -1};
    struct error error;
    const char *user = recording.settings->user;
    if (user && account_find(user, &recording.account, &error) < 0) {
        log_error(&error);
        return EXIT_USAGE;
    }
    const struct upload_settings *upload = &recording.settings->upload;
    if (upload_is_enabled(upload) && !(recording.uploader = uploader_new(upload, &error))) {
        log_error(&error);
        return EXIT_USAGE;
    }
    if (begin(&recording, arguments->after_dashes, &error) < 0)
        return command_failed(&error);
    enum wait_outcome outcome = record(&recording);
    if (deliver(&recording, outcome, &error) < 0)
        return command_failed(&error);
    return recording.targets.command ? await_command(&recording, outcome) : EXIT_DONE;
}

const struct command record_command = {
    .name = "record",
    .summary = "profile processes, a service, a pod or a command into a pprof file",
    .usage = "(-p PID[,PID...] | --name PATTERN | -a | ... | -- COMMAND...) [FLAGS]",
    .description = "Samples where CPU time goes, and writes a pprof profile with whole, named\n"
                   "stacks. With a command, the exit status is the command's.",
    .examples = "  sudo profd record --user $USER -- make -j8\n"
                "  sudo profd record -p 1234 -d 30s -o app.pb.gz\n"
                "  sudo profd record --unit nginx -d 30s\n"
                "  sudo profd record --pod payments/api --container app -d 30s\n"
                "  sudo profd record --cgroup /sys/fs/cgroup/system.slice -d 1m\n"
                "  sudo profd record -a -F 19 --label env=staging --upload http://localhost:4040\n"
                "  sudo profd record --wall --wakers -p 1234 -d 10s\n"
                "  sudo profd record --probe ./server:handle --slower-than 100ms -p 1234\n"
                "  sudo profd record --off-cpu -p 1234 -d 10s\n"
                "  sudo profd record --memory -p 1234 -d 10m\n"
                "  sudo profd record --heap -d 1m -- ./server\n"
                "  sudo profd record --event syscalls:sys_enter_fsync --unit postgresql -d 1m\n"
                "  sudo profd record --probe ./server:parse_request -- ./server\n",
    .options = options,
    .settings_size = sizeof(struct record_settings),
    .runs_a_program = true,
    .run = run,
};
