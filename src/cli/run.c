#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/capability.h"
#include "base/log.h"
#include "base/thread.h"
#include "cli/command.h"
#include "daemon/daemon.h"

// profd is gone within 5 s of SIGTERM, even if the disk hangs.
#define EXIT_TIMEOUT (DAEMON_STOP_TIME + 700 * MILLISECOND)

struct signal_watch {
    sigset_t signals;
    struct daemon *daemon;
    _Atomic bool is_over;
};

// On a thread of its own, since the loop may be waiting for names or for the disk.
static void *watch_signals(void *context)
{
    struct signal_watch *watch = context;
    int number = 0;
    while (sigwait(&watch->signals, &number) == 0 && number == SIGHUP)
        daemon_request_reload(watch->daemon);
    if (watch->is_over)
        return NULL;

    uint64_t deadline = clock_monotonic() + EXIT_TIMEOUT;
    daemon_request_stop(watch->daemon);
    for (uint64_t now; !watch->is_over && (now = clock_monotonic()) < deadline;) {
        struct timespec left = clock_to_timespec(deadline - now);
        sigtimedwait(&watch->signals, NULL, &left);
    }
    if (watch->is_over)
        return NULL;
    if (daemon_has_stored_all(watch->daemon))
        _exit(EXIT_DONE);
    log_message("the last profile is lost: it could not be stored in time");
    _exit(EXIT_FAILED);
}

static int run_daemon(struct daemon_settings *settings, char **argv, struct error *error)
{
    CLEANUP(daemon_settings_freep) struct daemon_settings *owned = settings;
    CLEANUP(daemon_freep) struct daemon *daemon = daemon_new(argv, error);
    if (!daemon)
        return -error->code;

    struct signal_watch watch = {.daemon = daemon};
    sigemptyset(&watch.signals);
    sigaddset(&watch.signals, SIGHUP);
    sigaddset(&watch.signals, SIGINT);
    sigaddset(&watch.signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &watch.signals, NULL);
    pthread_t thread;
    int result = thread_start(&thread, "signals", watch_signals, &watch, error);
    if (result < 0)
        return result;

    result = daemon_run(daemon, TAKE_PTR(owned), error);
    watch.is_over = true;
    pthread_kill(thread, SIGINT);
    pthread_join(thread, NULL);
    return result;
}

// A service manager is told when no restart can help: the host cannot sample, or the settings name
// a folder, a file or a port that profd cannot use.
static int status_for(int code)
{
    static const int lasting[] = {ENOTSUP, EPERM, EACCES, EROFS, ENOTDIR, ELOOP, ENAMETOOLONG};
    for (size_t i = 0; i < ARRAY_SIZE(lasting); i++) {
        if (code == lasting[i] && getenv("NOTIFY_SOCKET"))
            return EX_UNAVAILABLE;
    }
    return EXIT_FAILED;
}

static int run(UNUSED void *flags, const struct arguments *arguments, char **argv)
{
    if (arguments->operands.count || arguments->after_dashes)
        return command_misused("run", "run takes only flags; profd record profiles one command");
    struct error error;
    struct daemon_settings *settings = daemon_settings_load(argv, &error);
    if (!settings) {
        log_error(&error);
        return EXIT_USAGE;
    }
    if (settings->check) {
        daemon_settings_print(settings, stdout);
        daemon_settings_free(settings);
        return EXIT_DONE;
    }

    capability_set_admin_aside();
    // Whatever the caller's umask, profiles are for the owner and its group.
    umask(027);
    // A closed log or a limit on file sizes is an error to count, not a reason to die.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    // Each of the endpoint's threads would otherwise keep a heap of its own.
    mallopt(M_ARENA_MAX, 2);
    // A large table then grows without a copy and leaves no hole, and a usual interval's memory is
    // kept for the next.
    mallopt(M_MMAP_THRESHOLD, 512 * KIB);
    mallopt(M_TRIM_THRESHOLD, 2 * MIB);
    if (run_daemon(settings, argv, &error) == 0)
        return EXIT_DONE;
    log_error(&error);
    return status_for(error.code);
}

const struct command run_command = {
    .name = "run",
    .summary = "profile the whole host for ever: store profiles, and upload them",
    .usage = "[--config FILE] [--check] [--KEY VALUE...]",
    .description =
        "Profiles the host without a break, and stores one profile for each interval. Each flag\n"
        "but --config and --check is also a key of the config file and a variable: --max-cpu is\n"
        "max-cpu and PROFD_MAX_CPU. Flags win over variables, and those over files. SIGHUP "
        "reloads\n"
        "the settings; SIGTERM stores the last profile and ends the daemon.",
    .examples = "  sudo profd run --dir /srv/profiles\n"
                "  sudo profd run --upload http://localhost:4040 --listen 127.0.0.1:9466\n"
                "  profd run --check\n",
    .options = DAEMON_FLAGS,
    .settings_size = sizeof(struct daemon_settings),
    .run = run,
};
