#include <poll.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/named_targets.h"
#include "cli/record_heap.h"
#include "cli/top_view.h"
#include "recorder/recorder.h"

// Without a terminal, each report is as long as a screen of this size.
#define PLAIN_SIZE ((struct screen_size){.rows = 38})
#define MAX_WINDOW (10 * MINUTE)

struct top_settings {
    struct recorder_settings recorder;
    string_list pids;
    bool all;
    bool memory, heap;
    string_list events;
    uint64_t interval, window, count;
};

#define FIELD(name) offsetof(struct top_settings, name)

static const struct option_spec options[] = {
    {"pid", 'p', OPTION_LIST, FIELD(pids), "PID[,PID...]",
     .help = "running processes, with their threads and descendants", .check = targets_check_pids},
    {"no-children", 0, OPTION_SWITCH, FIELD(recorder.no_children),
     .help = "leave out the descendants of -p"},
    {"cgroup", 0, OPTION_LIST, FIELD(recorder.cgroups), "PATH",
     .help = "a cgroup v2 directory, with all below it"},
    NAMED_TARGET_OPTIONS(FIELD(recorder)),
    {"all", 'a', OPTION_SWITCH, FIELD(all), .help = "all processes, as without a target"},
    {"memory", 0, OPTION_SWITCH, FIELD(memory),
     .help = "resident memory, by the code that first touched it, instead of CPU time"},
    {"heap", 0, OPTION_SWITCH, FIELD(heap),
     .help = "live allocations, by the code that made them, instead of CPU time"},
    {"event", 'e', OPTION_LIST, FIELD(events), "NAME",
     .help = "a software event, tracepoint or hardware counter by perf's name, instead of CPU time",
     .check = option_check_not_empty},
    {"interval", 0, OPTION_DURATION, FIELD(interval), "TIME", "1s", .help = "between updates",
     .min = 100 * MILLISECOND, .max = MAX_WINDOW},
    {"window", 0, OPTION_DURATION, FIELD(window), "TIME", "5s",
     .help = "how far back the figures reach", .max = MAX_WINDOW},
    {"count", 'n', OPTION_NUMBER, FIELD(count), "N", .help = "end after this many updates",
     .min = 1},
    RECORDER_OPTIONS(FIELD(recorder), "99", "25%", "names"),
    {0},
};

struct top {
    const struct top_settings *settings;
    enum profile_kind kind;
    struct targets targets;
    struct recorder *recorder;
    struct top_view view;
    struct terminal terminal;
    int signals;
    bool is_live; // on a terminal
    bool is_done;
};

static void top_free(struct top *top)
{
    terminal_release(&top->terminal);
    recorder_freep(&top->recorder);
    top_view_free(&top->view);
    targets_free(&top->targets);
    closep(&top->signals);
}

// Before there are threads, so that none of them takes one.
static int catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP, SIGPIPE};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void take_signal(struct top *top)
{
    struct signalfd_siginfo signal;
    if (read(top->signals, &signal, sizeof(signal)) != sizeof(signal))
        return;
    if (signal.ssi_signo == SIGTSTP) {
        terminal_release(&top->terminal);
        raise(SIGSTOP);
        if (top->is_live)
            terminal_take(&top->terminal);
    } else if (signal.ssi_signo != SIGWINCH) {
        top->is_done = true;
    }
}

static void take_keys(struct top *top)
{
    char typed[256] = "";
    if (read(STDIN_FILENO, typed, sizeof(typed) - 1) <= 0)
        top->is_done = true;
    for (const char *rest = typed; *rest;) {
        int key = terminal_next_key(&rest);
        top->is_done |= key == 'q';
        top_view_press(&top->view, key);
    }
}

static int draw(const struct top *top, bool is_live)
{
    AUTO_BUFFER screen = {0};
    top_view_draw(&top->view, is_live ? terminal_size() : PLAIN_SIZE, is_live, &screen);
    return fd_write_all(STDOUT_FILENO, screen.data, screen.size);
}

// Answers keys and signals until the next update is due.
static void interact(struct top *top, uint64_t deadline)
{
    do {
        if (top->is_live && draw(top, true) < 0)
            top->is_done = true;
        struct pollfd watched[] = {{top->signals, POLLIN, 0},
                                   {top->is_live ? STDIN_FILENO : -1, POLLIN, 0}};
        poll(watched, ARRAY_SIZE(watched), clock_poll_timeout(deadline));
        if (watched[0].revents)
            take_signal(top);
        if (watched[1].revents)
            take_keys(top);
    } while (!top->is_done && clock_monotonic() < deadline);
}

static int watch(struct top *top, struct error *error)
{
    const struct top_settings *settings = top->settings;
    // Growth is measured from here.
    if (KINDS[top->kind].has_levels)
        top_view_add(&top->view, recorder_take_profile(top->recorder, top->kind));
    if (top->is_live)
        terminal_take(&top->terminal);
    for (uint64_t updates = 1;; updates++) {
        interact(top, clock_monotonic() + settings->interval);
        if (top->is_done)
            return 0;
        bool has_ended = targets_wait(&top->targets, -1, 0) == WAIT_ENDED;
        top_view_add(&top->view, recorder_take_profile(top->recorder, top->kind));
        // When it ends by itself, the last figures stay on the terminal.
        bool is_last = has_ended || updates == settings->count;
        if (is_last)
            terminal_release(&top->terminal);
        int result = is_last || !top->is_live ? draw(top, false) : 0;
        if (result < 0 && result != -EPIPE)
            return error_sys(error, -result, "cannot write to standard output");
        if (has_ended)
            log_message("the target has exited");
        if (is_last || result < 0)
            return 0;
    }
}

static enum profile_kind kind_asked_for(const struct top_settings *settings)
{
    if (settings->events.count)
        return KIND_EVENT;
    if (settings->heap)
        return KIND_HEAP;
    return settings->memory ? KIND_MEMORY : KIND_CPU;
}

static int run_top(void *data, const struct arguments *arguments, UNUSED char **argv)
{
    struct top_settings *settings = data;
    if (arguments->operands.count || arguments->after_dashes)
        return command_misused("top", "it watches running processes: use -p PID or --name PATTERN");
    if (!!settings->pids.count + !!settings->recorder.cgroups.count + settings->all +
            selection_is_narrow(&settings->recorder.selection) >
        1)
        return command_misused("top", "give only one of -p PID, --cgroup PATH and -a, or else "
                                      "--name, --unit, --container or --pod");
    if (settings->recorder.no_children && !settings->pids.count)
        return command_misused("top", "--no-children needs -p PID");
    if (settings->memory + settings->heap + settings->events.count > 1)
        return command_misused("top", "give only one of --memory, --heap and --event NAME");

    enum profile_kind kind = kind_asked_for(settings);
    settings->recorder.event = settings->events.count ? settings->events.items[0] : NULL;
    struct error error;
    CLEANUP(top_free)
    struct top top = {.settings = settings,
                      .kind = kind,
                      .view = {.kind = &KINDS[kind], .window = settings->window},
                      .signals = catch_signals(),
                      .is_live = terminal_is_usable()};
    if (targets_add_pids(&top.targets, &settings->pids, &error) < 0 ||
        named_targets_find(&settings->recorder, NULL, &error) < 0)
        return command_failed(&error);
    settings->recorder.pids = top.targets.pids.items;
    settings->recorder.pid_count = top.targets.pids.count;
    settings->recorder.kinds = KIND_BIT(kind);
    top.recorder = recorder_new(&settings->recorder, &error);
    if (!top.recorder ||
        (settings->heap && record_heap_check(top.recorder, &top.targets, &error) < 0))
        return command_failed(&error);
    return watch(&top, &error) == 0 ? EXIT_DONE : command_failed(&error);
}

const struct command top_command = {
    .name = "top",
    .summary = "show the hottest functions and processes, live",
    .usage = "[-p PID | --name PATTERN | --unit NAME | ...] [FLAGS]",
    .description =
        "Shows where CPU time goes right now, or who holds memory and what grows. Without a\n"
        "terminal it prints each update in turn.\n"
        "Keys: arrows move, Enter shows callers or one process, Esc goes back, Tab changes the\n"
        "table, s, t and n sort by self, total and name, g sorts memory by growth, Space pauses,\n"
        "q quits.",
    .examples = "  sudo profd top\n"
                "  sudo profd top -p $(pidof -s postgres)\n"
                "  sudo profd top --container wiki\n"
                "  sudo profd top --memory --window 1m\n"
                "  sudo profd top --event major-faults\n"
                "  sudo profd top --interval 5s -n 1 > now.txt\n",
    .options = options,
    .settings_size = sizeof(struct top_settings),
    .run = run_top,
};
