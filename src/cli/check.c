#include <sys/utsname.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "daemon/needs.h"
#include "process/maps.h"
#include "recorder/recorder.h"
#include "runtime/runtimes.h"
#include "sample/cgroup_filter.h"
#include "sample/host.h"

// A check returns whether all is well, and leaves words about what it found in either case.
struct check {
    const char *name;
    bool is_required;
    bool (*run)(struct error *finding);
};

#define FOUND(finding, is_well, ...) (error_format(finding, 0, false, __VA_ARGS__), (is_well))

static bool check_kernel(struct error *finding)
{
    struct utsname name = {0};
    uname(&name);
    return host_check_kernel(finding) == 0 &&
           FOUND(finding, true, "Linux %s on %s", name.release, name.machine);
}

static bool check_btf(struct error *finding)
{
    if (access("/sys/kernel/btf/vmlinux", R_OK) == 0)
        return FOUND(finding, true, "the kernel describes its own types");
    return FOUND(finding, false, "missing (use a kernel with CONFIG_DEBUG_INFO_BTF)");
}

static bool check_sampling(struct error *finding)
{
    pid_t self = getpid();
    struct recorder_settings settings = {.pids = &self,
                                         .pid_count = 1,
                                         .kinds = KIND_BIT(KIND_CPU),
                                         .frequency = 1,
                                         .max_cpu = 100 * ONE_PERCENT,
                                         .symbols = SYMBOLS_NONE};
    CLEANUP(recorder_freep) struct recorder *recorder = recorder_new(&settings, finding);
    return recorder &&
           FOUND(finding, true, "BPF, perf events and sandboxed workers work on %llu CPUs",
                 (unsigned long long)recorder_stats(recorder).cpus);
}

static bool check_query(struct error *finding)
{
    if (maps_query_is_supported())
        return FOUND(finding, true, "mappings are read through the ioctl");
    return FOUND(finding, false, "missing, so mappings are read as text (Linux 6.11 has it)");
}

static bool check_other_processes(struct error *finding)
{
    uint32_t private_namespace;
    if (host_pid_namespace(&private_namespace, finding) < 0)
        return false;
    if (private_namespace)
        return FOUND(finding, false,
                     "only those of this PID namespace are visible (share the host's, as "
                     "docker run --pid=host does)");
    return FOUND(finding, true, "all of the host's are visible");
}

static bool check_cgroups(struct error *finding)
{
    if (cgroup_v2_root())
        return FOUND(finding, true, "at %s", cgroup_v2_root());
    return FOUND(finding, false,
                 "not mounted, so cgroups cannot be selected (boot with "
                 "systemd.unified_cgroup_hierarchy=1)");
}

static const struct check checks[] = {
    {"kernel", true, check_kernel},        {"BTF", true, check_btf},
    {"sampling", true, check_sampling},    {"processes", false, check_other_processes},
    {"PROCMAP_QUERY", false, check_query}, {"cgroup v2", false, check_cgroups},
};

static void print_row(const char *verdict, const char *name, const char *finding)
{
    AUTO_FREE char *words = text_printable(finding);
    printf("%-8s %-14s %s\n", verdict, name, words);
}

static void print_need(const char *name, bool is_met, const char *finding)
{
    print_row(is_met ? "ok" : "limited", name, finding);
}

static int run(UNUSED void *settings, const struct arguments *arguments, UNUSED char **argv)
{
    if (arguments->operands.count || arguments->after_dashes)
        return command_misused("check", "it takes no arguments");
    bool can_record = true;
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        struct error finding = {0};
        bool is_well = checks[i].run(&finding);
        can_record &= is_well || !checks[i].is_required;
        const char *verdict = is_well ? "ok" : checks[i].is_required ? "FAILED" : "limited";
        print_row(verdict, checks[i].name, finding.text);
    }
    needs_try_all(print_need);
    for (const struct runtime *const *runtime = all_runtimes; *runtime; runtime++)
        print_row("ok", (*runtime)->name, (*runtime)->supported);
    puts(can_record ? "\nprofd can record on this host." : "\nprofd cannot record here yet.");
    return can_record ? EXIT_DONE : EXIT_FAILED;
}

const struct command check_command = {
    .name = "check",
    .summary = "tell what this host supports, and how to mend what it lacks",
    .usage = "",
    .description =
        "Tries what profd needs from this host, with the privileges that it is run with.\n"
        "The exit status is 0 if profd can record.",
    .examples = "  sudo profd check\n",
    .options = (const struct option_spec[]){{0}},
    .run = run,
};
