// /metrics, in Prometheus's text format. No label holds text that a user controls.
#include "daemon/routes.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

struct writer {
    struct buffer *out;
    const char *name;
};

static void begin(struct writer *writer, const char *name, const char *help)
{
    writer->name = name;
    buffer_printf(writer->out, "# HELP profd_%s %s\n# TYPE profd_%s %s\n", name, help, name,
                  text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void labelled(const struct writer *writer, const char *key, const char *text, double value)
{
    buffer_printf(writer->out, "profd_%s{%s=\"%s\"} %.15g\n", writer->name, key, text, value);
}

static void single(struct writer *writer, const char *name, const char *help, double value)
{
    begin(writer, name, help);
    buffer_printf(writer->out, "profd_%s %.15g\n", name, value);
}

static double seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / SECOND;
}

// Where in a struct a number is. One whose name has "_seconds" is kept in nanoseconds.
struct metric {
    const char *name;
    size_t offset;
    const char *help;
};

#define OF_KIND(field) offsetof(struct source_counts, field)
#define STAT(field) offsetof(struct recorder_stats, field)

static const struct metric kind_metrics[] = {
    {"samples_total", OF_KIND(samples), "Samples kept."},
    {"missing_runtime_frames_total", OF_KIND(without_runtime_frames),
     "Samples kept that lack frames of an interpreter or names of JIT code."},
    {"bpf_seconds_total", OF_KIND(bpf_nanoseconds), "Run time of the BPF programs."},
};

// What all kinds share is counted once, with the CPU profile, which a daemon always has.
static const struct metric shared_metrics[] = {
    {"sideband_overflows_total", STAT(counts.sideband_overflows),
     "Times that news of mappings was lost."},
    {"files_set_aside_total", STAT(counts.files_set_aside),
     "Files given up because they crashed or hung a worker, or would not open in time."},
    {"rule_misses_total", STAT(counts.rule_misses),
     "Times that a worker had to be asked for unwind rules."},
    {"rule_refusals_total", STAT(counts.rule_refusals),
     "Times that a process got no unwind rules because it had used up its share of the workers."},
    {"parked_samples_total", STAT(counts.parked_samples),
     "Samples that had to wait for unwind rules, a file or a process's memory."},
    {"waiting_samples", STAT(waiting_samples), "Samples that are parked now."},
    {"waiting_bytes", STAT(waiting_bytes), "Memory that they take."},
    {"max_cpu_weight", STAT(ceiling_weight),
     "One sample in this many is kept, so that profd stays under max-cpu."},
    {"sampled_cpus", STAT(cpus), "CPUs being sampled."},
    {"cached_processes", STAT(processes), "Processes whose mappings are in memory."},
    {"cached_files", STAT(files), "Executables and libraries that are known."},
    {"cached_unwind_rules", STAT(unwind_rules), "Unwind rules in memory."},
    {"cached_names", STAT(named_addresses), "Addresses whose names are in memory."},
    {"open_files", STAT(open_files), "Executables and libraries held open."},
    {"heap_files", STAT(heap_files), "Files whose heap probes are attached."},
    {"kernel_buffer_bytes", STAT(kernel_buffer_bytes), "Memory of the BPF maps and perf rings."},
};

static void of_kind(const struct writer *writer, enum profile_kind kind,
                    const struct metric *metric, const void *numbers)
{
    uint64_t value = *(const uint64_t *)((const char *)numbers + metric->offset);
    labelled(writer, "profile", KINDS[kind].name,
             strstr(metric->name, "_seconds") ? seconds(value) : (double)value);
}

static void with_reason(const struct writer *writer, enum profile_kind kind, const char *reason,
                        uint64_t count)
{
    buffer_printf(writer->out, "profd_%s{profile=\"%s\",reason=\"%s\"} %llu\n", writer->name,
                  KINDS[kind].name, reason, (unsigned long long)count);
}

static void write_recorder(struct writer *writer, const struct recorder_stats *stats)
{
    const struct source_counts *counts = stats->counts.of;
    for (size_t i = 0; i < ARRAY_SIZE(kind_metrics); i++) {
        begin(writer, kind_metrics[i].name, kind_metrics[i].help);
        FOR_EACH_KIND (kind, stats->kinds)
            of_kind(writer, kind, &kind_metrics[i], &counts[kind]);
    }
    begin(writer, "lost_samples_total", "Samples that were dropped.");
    FOR_EACH_KIND (kind, stats->kinds) {
        for (int loss = 0; loss < LOSS_COUNT; loss++)
            with_reason(writer, kind, loss_name(loss), counts[kind].losses[loss]);
    }
    begin(writer, "thinned_samples_total", "Samples left out, for which others count.");
    FOR_EACH_KIND (kind, stats->kinds) {
        for (int cause = 0; cause < THINNING_CAUSE_COUNT; cause++)
            with_reason(writer, kind, thinning_name(cause), counts[kind].thinned[cause]);
    }
    begin(writer, "truncated_samples_total", "Samples kept with a stack that is not whole.");
    FOR_EACH_KIND (kind, stats->kinds) {
        for (int end = STACK_WHOLE + 1; end < STACK_ENDING_COUNT; end++)
            with_reason(writer, kind, stack_ending_name(end), counts[kind].endings[end]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(shared_metrics); i++) {
        begin(writer, shared_metrics[i].name, shared_metrics[i].help);
        of_kind(writer, KIND_CPU, &shared_metrics[i], stats);
    }
    single(writer, "oom_kills_total", "Processes that the OOM killer ended, with memory = true.",
           stats->counts.oom_kills);
}

static void write_store(struct writer *writer, const struct store_stats *store)
{
    single(writer, "store_files", "Profiles on disk.", store->files);
    single(writer, "store_bytes", "Disk space that they take.", store->bytes);
    single(writer, "store_written_total", "Profiles stored.", store->written);
    single(writer, "store_write_failures_total",
           "Profiles that could not be written when they were due.", store->write_failures);
    single(writer, "store_unwritten_files", "Profiles that wait in memory for the disk.",
           store->unwritten_files);
    single(writer, "store_lost_total", "Profiles dropped from there.", store->lost);
    single(writer, "store_merged_total", "Files replaced by coarser ones.", store->merged);
    single(writer, "store_folded_total", "Files written with less detail, to fit in max-size.",
           store->folded);
    single(writer, "store_expired_total", "Files deleted by retention.", store->expired);
}

static void write_upload(struct writer *writer, const struct daemon_status *status)
{
    const struct store_stats *store = &status->store;
    uint64_t now = clock_realtime();
    single(writer, "upload_enabled", "1 if profiles are uploaded.", status->is_uploading);
    single(writer, "backlog_files", "Profiles that wait for upload.", store->waiting_files);
    single(writer, "backlog_bytes", "Disk space that they take.", store->waiting_bytes);
    single(writer, "backlog_age_seconds", "Age of the oldest of them, or 0.",
           store->waiting_files ? seconds(now - MIN(now, store->oldest_waiting)) : 0);
    single(writer, "backlog_expired_total", "Profiles deleted before the backend had them.",
           store->expired_waiting);
    single(writer, "refused_files", "Profiles given up, which profd upload --refused sends.",
           store->refused_files);
    begin(writer, "uploads_total", "Attempts to deliver a profile.");
    for (int result = 0; result < UPLOAD_RESULT_COUNT; result++)
        labelled(writer, "result", upload_result_name(result), status->spool.results[result]);
    single(writer, "upload_requests_total", "HTTP requests made.", status->spool.requests);
    single(writer, "upload_sent_bytes_total", "Bytes in their bodies.", status->spool.sent_bytes);
    single(writer, "upload_last_delivery_timestamp_seconds",
           "When a profile was last delivered, or 0.", seconds(status->spool.last_delivery));
}

static uint64_t resident_bytes(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/statm", pid);
    AUTO_BUFFER text = {0};
    if (file_read_all(AT_FDCWD, path, KIB, &text) < 0 || !text.size)
        return 0;
    return strtoull(text.data + strcspn(text.data, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

static uint64_t cpu_time(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return 0;
    return clock_from_timespec(time);
}

static void write_cost(struct writer *writer, struct daemon *daemon,
                       const struct recorder_stats *stats)
{
    struct rusage ended;
    getrusage(RUSAGE_CHILDREN, &ended);
    uint64_t worker_memory = 0;
    uint64_t worker_time = (ended.ru_utime.tv_sec + ended.ru_stime.tv_sec) * SECOND +
                           (ended.ru_utime.tv_usec + ended.ru_stime.tv_usec) * MICROSECOND;
    for (int i = 0; i < RECORDER_MAX_WORKERS; i++) {
        pid_t worker = stats->workers[i];
        worker_time += worker ? cpu_time(worker) : 0;
        worker_memory += worker ? resident_bytes(worker) : 0;
    }
    begin(writer, "cpu_seconds_total", "CPU time of profd itself.");
    labelled(writer, "process", "daemon", seconds(clock_read(CLOCK_PROCESS_CPUTIME_ID)));
    labelled(writer, "process", "workers", seconds(daemon_most_worker_time(daemon, worker_time)));
    begin(writer, "resident_memory_bytes", "Resident memory; shared pages count in each process.");
    labelled(writer, "process", "daemon", resident_bytes(getpid()));
    labelled(writer, "process", "workers", worker_memory);
}

static void write_stages(struct writer *writer, const struct recorder_stats *stats,
                         const struct daemon_status *status)
{
    uint64_t in_bpf = 0;
    FOR_EACH_KIND (kind, ALL_KINDS)
        in_bpf += stats->counts.of[kind].bpf_nanoseconds;
    begin(writer, "stage_seconds_total", "CPU time by what it was spent on.");
    labelled(writer, "stage", "bpf", seconds(in_bpf));
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
        labelled(writer, "stage", stage_name(stage),
                 seconds(stats->counts.stage_nanoseconds[stage]));
    labelled(writer, "stage", "store", seconds(status->storing_time));
    labelled(writer, "stage", "merge", seconds(status->merging_time));
    labelled(writer, "stage", "upload", seconds(status->spool.cpu_time));
}

void route_metrics(const struct request *request, struct response *response)
{
    struct daemon *daemon = request_daemon(request);
    struct daemon_status status = daemon_status(daemon);
    struct recorder_stats stats = {0};
    bool is_recording = feed_stats(daemon_feed(daemon), &stats);

    struct writer writer = {.out = &response->body};
    response->content_type = "text/plain; version=0.0.4; charset=utf-8";
    begin(&writer, "build_info", "Always 1; the label gives the version.");
    labelled(&writer, "version", PROFD_VERSION, 1);
    single(&writer, "start_time_seconds", "When the daemon started.", seconds(status.start_time));
    begin(&writer, "config_reloads_total", "Reloads of the settings.");
    labelled(&writer, "result", "done", status.reloads);
    labelled(&writer, "result", "failed", status.failed_reloads);
    single(&writer, "config_last_reload_successful", "0 while a failed reload has not been mended.",
           !status.last_reload_failed);
    single(&writer, "sampling_stalled", "1 while samples are not being collected.",
           !status.is_sampling);
    if (is_recording)
        write_recorder(&writer, &stats);
    single(&writer, "oom_profiles_total", "OOM kills that have left a profile.",
           status.oom_profiles);
    write_store(&writer, &status.store);
    write_upload(&writer, &status);
    write_cost(&writer, daemon, &stats);
    if (is_recording)
        write_stages(&writer, &stats, &status);
}
