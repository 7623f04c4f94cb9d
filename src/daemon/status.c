#include "daemon/daemon_private.h"

// The recorder drains every few seconds, even on an idle host.
#define MAX_DRAIN_DELAY MINUTE

bool daemon_is_sampling(struct daemon *daemon)
{
    for (int kind = 0; kind < STORE_KIND_COUNT; kind++) {
        struct recorder_stats stats;
        if (feed_stats(daemon->feeds[kind], &stats) &&
            stats.last_drain + MAX_DRAIN_DELAY < clock_monotonic())
            return false;
    }
    return true;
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

struct feed *daemon_feed(struct daemon *daemon, enum store_kind kind)
{
    return daemon->feeds[kind];
}

char *daemon_directory(struct daemon *daemon)
{
    LOCK_SCOPE(&daemon->mutex);
    return xstrdup(store_directory(daemon->store));
}

struct token daemon_token(struct daemon *daemon)
{
    LOCK_SCOPE(&daemon->mutex);
    return daemon->token;
}
