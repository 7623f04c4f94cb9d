#include <fcntl.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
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
    struct recorder_settings settings = {
        .pids = &self, .pid_count = 1, .frequency = 1, .symbols = SYMBOLS_NONE};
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

static bool open_first_mapping(void *context, const struct maps_entry *entry)
{
    AUTO_FREE char *path =
        xasprintf("/proc/self/map_files/%llx-%llx", (unsigned long long)entry->start,
                  (unsigned long long)entry->end);
    *(int *)context = open(path, O_PATH | O_CLOEXEC);
    return false;
}

static bool check_deleted_files(struct error *finding)
{
    AUTO_CLOSE int maps = maps_open(getpid());
    AUTO_CLOSE int file = -1;
    maps_read(maps, MAPS_AUTO, true, open_first_mapping, &file);
    if (file >= 0)
        return FOUND(finding, true, "can be read while they are mapped");
    return FOUND(finding, false,
                 "get no names (run as root, or grant CAP_CHECKPOINT_RESTORE and "
                 "CAP_DAC_READ_SEARCH)");
}

static bool check_kernel_names(struct error *finding)
{
    CLEANUP(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];
    while (file && fgets(line, sizeof(line), file)) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16);
        if (text_after(rest, " T ") && address)
            return FOUND(finding, true, "from /proc/kallsyms");
    }
    return FOUND(finding, false, "hidden (run as root, and set kernel.kptr_restrict to 0 or 1)");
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
    {"kernel", true, check_kernel},
    {"BTF", true, check_btf},
    {"sampling", true, check_sampling},
    {"processes", false, check_other_processes},
    {"PROCMAP_QUERY", false, check_query},
    {"deleted files", false, check_deleted_files},
    {"kernel names", false, check_kernel_names},
    {"cgroup v2", false, check_cgroups},
};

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
        AUTO_FREE char *words = text_printable(finding.text);
        printf("%-8s %-14s %s\n", verdict, checks[i].name, words);
    }
    for (const struct runtime *const *runtime = all_runtimes; *runtime; runtime++)
        printf("%-8s %-14s %s\n", "ok", (*runtime)->name, (*runtime)->supported);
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
