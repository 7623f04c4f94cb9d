#include <limits.h>
#include <unistd.h>

#include "daemon/daemon_private.h"

// The recorder drains every few seconds, even on an idle host.
#define MAX_DRAIN_DELAY MINUTE

bool daemon_is_sampling(struct daemon *daemon)
{
    struct recorder_stats stats;
    return !feed_stats(daemon->feed, &stats) ||
           stats.last_drain + MAX_DRAIN_DELAY >= clock_monotonic();
}

struct daemon_status daemon_status(struct daemon *daemon)
{
    bool is_sampling = daemon_is_sampling(daemon);
    LOCK_SCOPE(&daemon->mutex);
    struct daemon_status status = daemon->status;
    status.is_sampling = is_sampling;
    status.is_uploading = upload_is_enabled(&daemon->settings->upload);
    status.store = store_stats(daemon->store);
    status.spool = spool_stats(daemon->spool);
    return status;
}

uint64_t daemon_most_worker_time(struct daemon *daemon, uint64_t seen)
{
    LOCK_SCOPE(&daemon->mutex);
    return daemon->most_worker_time = MAX(daemon->most_worker_time, seen);
}

struct feed *daemon_feed(struct daemon *daemon)
{
    return daemon->feed;
}

char *daemon_directory(struct daemon *daemon)
{
    LOCK_SCOPE(&daemon->mutex);
    return xstrdup(store_directory(daemon->store));
}

char *daemon_host(struct daemon *daemon)
{
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof(own) - 1);
    LOCK_SCOPE(&daemon->mutex);
    struct recorder_settings recording = daemon_settings_for_recorder(daemon->settings);
    return xstrdup(recorder_given_host(&recording) ?: own);
}

struct token daemon_token(struct daemon *daemon)
{
    LOCK_SCOPE(&daemon->mutex);
    return daemon->token;
}
