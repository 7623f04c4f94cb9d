#include "cli/progs.h"

#include <bpf/bpf.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/command.h"

struct progs_settings {
    bool json, instructions;
    uint64_t duration;
};

static const struct option_spec options[] = {
    {"json", 0, OPTION_SWITCH, offsetof(struct progs_settings, json),
     .help = "print all that the kernel tells, as JSON"},
    {"duration", 'd', OPTION_DURATION, offsetof(struct progs_settings, duration), "TIME",
     .help = "count runs and run time for this long, and rank by CPU", .min = MILLISECOND},
    {"instructions", 0, OPTION_SWITCH, offsetof(struct progs_settings, instructions),
     .help = "with an ID or --json: add the translated and the JITed instructions"},
    {0},
};

static void listing_free(struct progs_listing *listing)
{
    VEC_FOREACH (program, &listing->programs)
        bpf_info_free(program);
    vec_free(&listing->programs);
}

// Lists the program with this ID, or all of them for 0.
static int list(uint32_t only, unsigned parts, struct progs_listing *listing, struct error *error)
{
    for (uint32_t id = only; only || bpf_info_next_id(&id, error) == 0;) {
        struct bpf_info program;
        int result = bpf_info_read(id, parts, &program, error);
        if (result == 0)
            vec_push(&listing->programs, program);
        if (only || (result < 0 && result != -ENOENT))
            return result;
    }
    return error->code == ENOENT ? 0 : -error->code;
}

static void wait_or_interrupt(uint64_t duration)
{
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &before);
    for (uint64_t now = clock_monotonic(), end = now + duration; now < end;
         now = clock_monotonic()) {
        struct timespec left = clock_to_timespec(end - now);
        if (sigtimedwait(&signals, NULL, &left) > 0)
            break;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static int compare_by_id(const void *left, const void *right)
{
    const struct bpf_info *a = left, *b = right;
    return COMPARE(a->fields.id, b->fields.id);
}

static int compare_by_cost(const void *left, const void *right)
{
    const struct bpf_info *a = left, *b = right;
    return COMPARE(b->fields.run_time_ns, a->fields.run_time_ns) ?: compare_by_id(a, b);
}

static void subtract_counters(struct progs_listing *listing, const struct progs_listing *before)
{
    if (!before->programs.count)
        return;
    VEC_FOREACH (program, &listing->programs) {
        const struct bpf_info *old = bsearch(program, before->programs.items,
                                             before->programs.count, sizeof(*old), compare_by_id);
        if (!old)
            continue;
        program->fields.run_time_ns -= old->fields.run_time_ns;
        program->fields.run_cnt -= old->fields.run_cnt;
        program->fields.recursion_misses -= old->fields.recursion_misses;
    }
}

static int measure(uint32_t only, unsigned parts, uint64_t duration, struct progs_listing *listing,
                   struct error *error)
{
    CLEANUP(listing_free) struct progs_listing before = {0};
    int result = list(only, 0, &before, error);
    if (result < 0)
        return result;

    // The kernel counts while this descriptor is open, so nothing stays on if we are killed.
    int counting = bpf_enable_stats(BPF_STATS_RUN_TIME);
    if (counting < 0)
        return error_sys(error, errno, "cannot turn BPF statistics on");
    if (isatty(STDERR_FILENO))
        log_message("measuring for %s; Ctrl-C ends it early", format_duration(duration).text);
    uint64_t start = clock_monotonic();
    wait_or_interrupt(duration);
    close(counting);
    listing->duration = clock_monotonic() - start;

    result = list(only, parts, listing, error);
    subtract_counters(listing, &before);
    vec_sort(&listing->programs, compare_by_cost);
    return result;
}

static int run(void *untyped, const struct arguments *arguments, UNUSED char **argv)
{
    const struct progs_settings *settings = untyped;
    struct error error;
    uint64_t id = 0;
    if (arguments->operands.count > 1 || arguments->after_dashes)
        return command_misused("progs", "give at most one program ID");
    if (arguments->operands.count &&
        parse_number(arguments->operands.items[0], 1, UINT32_MAX, &id, &error) < 0)
        return command_misused("progs", "program ID: %s", error.text);
    if (settings->instructions && !id && !settings->json)
        return command_misused("progs", "--instructions needs a program ID or --json");

    unsigned parts = BPF_INFO_MAPS | BPF_INFO_FUNCTIONS;
    parts |= id || settings->json ? BPF_INFO_RANGES | BPF_INFO_LINES : 0;
    parts |= settings->instructions ? BPF_INFO_INSTRUCTIONS : 0;
    CLEANUP(listing_free) struct progs_listing listing = {0};
    int result = settings->duration ? measure(id, parts, settings->duration, &listing, &error)
                                    : list(id, parts, &listing, &error);
    if (result == -ENOENT)
        error_cure(&error, "profd progs lists those that are loaded");
    if (result < 0)
        return command_failed(&error);

    if (settings->json)
        progs_print_json(&listing);
    else if (id)
        progs_print_details(&listing.programs.items[0], listing.duration);
    else
        progs_print_table(&listing);
    return EXIT_DONE;
}

const struct command progs_command = {
    .name = "progs",
    .summary = "list the loaded BPF programs and their cost",
    .usage = "[ID] [--json] [-d TIME]",
    .description = "Lists the loaded BPF programs, or shows all that the kernel tells about one.",
    .examples = "  sudo profd progs\n"
                "  sudo profd progs -d 5s          which programs take the most CPU time\n"
                "  sudo profd progs 42             subprograms and source lines of one program\n"
                "  sudo profd progs --json\n",
    .options = options,
    .settings_size = sizeof(struct progs_settings),
    .run = run,
};
