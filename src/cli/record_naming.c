#include "cli/record_naming.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/thread.h"

// Naming mostly takes less. The signal that ended the recording may also come twice, as from both a
// terminal and sudo.
#define QUIET_TIME (2 * SECOND)

struct watch {
    struct recorder *recorder;
    int signals, done;
    bool was_signalled;
};

static void *watch_signals(void *argument)
{
    const struct watch *watch = argument;
    struct pollfd watched[] = {{.fd = watch->done, .events = POLLIN},
                               {.fd = watch->signals, .events = POLLIN}};
    if (poll(watched, 1, QUIET_TIME / MILLISECOND) > 0)
        return NULL;
    struct signalfd_siginfo echo;
    while (watch->was_signalled && read(watch->signals, &echo, sizeof(echo)) > 0)
        continue;
    if (isatty(STDERR_FILENO))
        log_message("looking up names; Ctrl-C writes the profile with those found so far");
    if (poll(watched, ARRAY_SIZE(watched), -1) > 0 && !watched[0].revents) {
        recorder_set_deadline(watch->recorder, clock_monotonic());
        log_message("interrupted, so some frames may have no names (profd symbolize adds them)");
    }
    return NULL;
}

struct profile *record_finish_naming(struct recorder *recorder, enum profile_kind kind, int signals,
                                     bool was_signalled)
{
    AUTO_CLOSE int done = eventfd(0, EFD_CLOEXEC);
    struct watch watch = {recorder, signals, done, was_signalled};
    pthread_t thread;
    bool is_watched =
        done >= 0 && thread_start(&thread, "profd-signals", watch_signals, &watch, NULL) == 0;
    struct profile *profile = recorder_take_profile(recorder, kind);
    if (is_watched) {
        eventfd_write(done, 1);
        pthread_join(thread, NULL);
    }
    return profile;
}
