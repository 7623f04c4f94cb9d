#include "daemon/daemon_private.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/needs.h"
#include "daemon/reload_socket.h"

// Of DAEMON_STOP_TIME, names get this much, and the disk and the backend the rest.
#define LAST_NAMING_TIME (2500 * MILLISECOND)

struct daemon *daemon_new(char **argv, struct error *error)
{
    const char *path = reload_socket_path();
    AUTO_CLOSE int listener = path ? reload_socket_listen(path, error) : -1;
    if (path && listener < 0)
        return NULL;
    int wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup < 0) {
        error_sys(error, errno, "cannot create an eventfd");
        return NULL;
    }
    struct daemon *daemon = NEW(struct daemon);
    daemon->argv = argv;
    daemon->wakeup = wakeup;
    daemon->reload_listener = TAKE_FD(listener);
    daemon->status.start_time = clock_realtime();
    pthread_mutex_init(&daemon->mutex, NULL);
    daemon->feed = feed_new();

    uint64_t microseconds;
    if (sd_watchdog_enabled(false, &microseconds) > 0)
        daemon->watchdog_period = microseconds * MICROSECOND / 4;
    else
        daemon->next_watchdog = UINT64_MAX;
    return daemon;
}

void daemon_free(struct daemon *daemon)
{
    endpoint_stopp(&daemon->endpoint);
    spool_freep(&daemon->spool);
    feed_free(daemon->feed);
    store_freep(&daemon->store);
    daemon_settings_freep(&daemon->settings);
    close(daemon->wakeup);
    closep(&daemon->reload_listener);
    free(daemon);
}

void daemon_request_reload(struct daemon *daemon)
{
    daemon->wants_reload = true;
    eventfd_write(daemon->wakeup, 1);
}

void daemon_request_stop(struct daemon *daemon)
{
    uint64_t now = clock_monotonic();
    daemon->stop_deadline = now + DAEMON_STOP_TIME;
    eventfd_write(daemon->wakeup, 1);
    // The loop may be waiting for names just now.
    feed_hurry(daemon->feed, now + LAST_NAMING_TIME);
}

bool daemon_has_stored_all(const struct daemon *daemon)
{
    return daemon->has_stored_all;
}

static void end_interval(struct daemon *daemon)
{
    struct profile *profiles[KIND_COUNT];
    feed_take_interval(daemon->feed, profiles);
    daemon_keep_profiles(daemon, profiles);
    struct recorder_stats stats;
    if (feed_stats(daemon->feed, &stats))
        cut_log_update(&daemon->cut_log, &stats.cuts, clock_monotonic());
    // Intervals that were missed, as under SIGSTOP, are all in this profile.
    uint64_t now = clock_monotonic(), interval = daemon->settings->interval;
    daemon->next_interval += interval;
    if (daemon->next_interval <= now)
        daemon->next_interval = now + interval;
}

static void announce(const struct daemon *daemon, const char *verb)
{
    const struct daemon_settings *settings = daemon->settings;
    AUTO_FREE char *url = upload_hide_secrets("upload", settings->upload.url ?: "");
    AUTO_FREE char *text = xasprintf(
        "sampling at %" PRIu64 " Hz, a profile every %s into %s%s%s", settings->recorder.frequency,
        format_duration(settings->interval).text, settings->dir, *url ? " and to " : "", url);
    log_message("%s: %s", verb, text);
    sd_notifyf(false, "READY=1\nSTATUS=%.*s", (int)strcspn(text, "\n"), text);
}

static bool reload(struct daemon *daemon)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%llu", clock_monotonic() / MICROSECOND);
    struct error error;
    struct daemon_settings *settings = daemon_settings_load(daemon->argv, &error);
    bool failed = !settings || daemon_configure(daemon, settings, &error) < 0;
    // Loading BPF programs takes megabytes for a moment, which the allocator may keep.
    malloc_trim(0);
    {
        LOCK_SCOPE(&daemon->mutex);
        daemon->status.last_reload_failed = failed;
        daemon->status.failed_reloads += failed;
        daemon->status.reloads += !failed;
    }
    if (failed) {
        log_message("reload failed, so the old settings stay: %s", error.text);
        AUTO_FREE char *cause = text_printable(error.text);
        sd_notifyf(false, "READY=1\nSTATUS=reload failed, so the old settings stay: %s", cause);
    } else {
        announce(daemon, "reloaded");
    }
    return !failed;
}

static void reload_if_asked(struct daemon *daemon)
{
    AUTO_CLOSE int request = reload_socket_accept(daemon->reload_listener);
    if (request >= 0)
        reload_socket_answer(request, reload(daemon));
    if (atomic_exchange(&daemon->wants_reload, false))
        reload(daemon);
}

static void ping_watchdog(struct daemon *daemon)
{
    if (daemon_is_sampling(daemon))
        sd_notify(false, "WATCHDOG=1");
    daemon->next_watchdog = clock_monotonic() + daemon->watchdog_period;
}

static void wait_for_work(const struct daemon *daemon)
{
    uint64_t next = MIN(daemon->next_interval, MIN(daemon->next_compaction, daemon->next_watchdog));
    eventfd_t count;
    struct pollfd sources[] = {{daemon->wakeup, POLLIN, 0}, {daemon->reload_listener, POLLIN, 0}};
    if (poll(sources, ARRAY_SIZE(sources), clock_poll_timeout(next)) > 0)
        eventfd_read(daemon->wakeup, &count);
}

static int finish(struct daemon *daemon, struct error *error)
{
    sd_notify(false, "STOPPING=1");
    // The deadline again, as the recorder may have been made since the request.
    feed_hurry(daemon->feed, daemon->stop_deadline - DAEMON_STOP_TIME + LAST_NAMING_TIME);
    feed_stop(daemon->feed);
    end_interval(daemon);
    daemon_keep_last_words(daemon);
    daemon->has_stored_all = !daemon->status.last_write_failed;

    // All that can take long happens here, where the caller's timeout still covers it.
    spool_stop(daemon->spool, daemon->stop_deadline - SECOND / 2);
    if (daemon->endpoint)
        endpoint_stop(TAKE_PTR(daemon->endpoint));
    struct profile *empty[KIND_COUNT];
    feed_replace_recorder(daemon->feed, NULL, empty);
    FOR_EACH_KIND (kind, ALL_KINDS)
        profile_freep(&empty[kind]);
    if (daemon->has_stored_all)
        return 0;
    return error_set(error, EIO, "the last profile could not be stored: %s",
                     daemon->write_error.text);
}

static void log_unmet_need(UNUSED const char *name, bool is_met, const char *finding)
{
    if (!is_met)
        log_message("%s", finding);
}

int daemon_run(struct daemon *daemon, struct daemon_settings *settings, struct error *error)
{
    int result = daemon_configure(daemon, settings, error);
    if (result < 0)
        return result;
    needs_try_all(log_unmet_need);
    announce(daemon, "started");
    daemon_prune(daemon);
    while (!daemon->stop_deadline) {
        reload_if_asked(daemon);
        if (clock_monotonic() >= daemon->next_watchdog)
            ping_watchdog(daemon);
        if (clock_monotonic() >= daemon->next_interval && !daemon->stop_deadline)
            end_interval(daemon);
        daemon_keep_last_words(daemon);
        if (clock_monotonic() >= daemon->next_compaction)
            daemon_compact(daemon);
        wait_for_work(daemon);
    }
    return finish(daemon, error);
}
