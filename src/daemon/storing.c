// What the loop does with the store: adding, retention and merging, and the messages about them.
#include "daemon/daemon_private.h"

#include <malloc.h>

#include "base/log.h"
#include "base/units.h"

// The finest step that profiles are merged into.
#define COMPACTION_PERIOD MINUTE
// After a long downtime there is much to merge; pauses keep that to about 5% of one CPU.
#define COMPACTION_PAUSE_FACTOR 20

void daemon_prune(struct daemon *daemon)
{
    struct store_limits limits = daemon->settings->limits;
    enum store_shortage shortage = store_prune(daemon->store, limits, clock_realtime());
    if (shortage == STORE_AT_MAX_SIZE)
        log_once(&daemon->said_max_size,
                 "the store has reached max-size, %s, so profiles go before max-age",
                 format_size(limits.max_size).text);
    if (shortage == STORE_AT_MIN_FREE)
        log_once(&daemon->said_min_free,
                 "the disk has less room than min-free, %s, so profiles go before max-age",
                 format_size(limits.min_free).text);
    if (daemon->spool && !daemon->said_backlog_expired &&
        store_stats(daemon->store).expired_waiting)
        log_once(&daemon->said_backlog_expired,
                 "retention is deleting profiles that were never uploaded (mend the upload, or "
                 "raise max-size or max-age, or make room on the disk)");
}

// One message when writing starts to fail and one when it works again, however long that takes.
static void note_write(struct daemon *daemon, bool failed)
{
    if (failed && !daemon->status.last_write_failed)
        log_message("%s (sampling goes on, but profiles are lost until this is mended)",
                    daemon->write_error.text);
    else if (!failed && daemon->status.last_write_failed)
        log_message("storing profiles again");
    LOCK_SCOPE(&daemon->mutex);
    daemon->status.last_write_failed = failed;
}

void daemon_keep_profile(struct daemon *daemon, enum store_kind kind, struct profile *profile)
{
    if (!profile)
        return;
    bool waits = upload_is_enabled(&daemon->settings->upload);
    int result = store_add(daemon->store, kind, profile, waits, &daemon->write_error);
    profile_free(profile);
    note_write(daemon, result < 0);
    daemon_prune(daemon);
    if (daemon->spool && result == 0)
        spool_wake(daemon->spool);
}

static bool is_stopping(void *context)
{
    const struct daemon *daemon = context;
    return daemon->stop_deadline;
}

void daemon_compact(struct daemon *daemon)
{
    struct error error;
    uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    int result =
        store_compact(daemon->store, clock_realtime(), upload_is_enabled(&daemon->settings->upload),
                      is_stopping, daemon, &error);
    uint64_t pause = (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before) * COMPACTION_PAUSE_FACTOR;
    if (result < 0 && !daemon->status.last_write_failed)
        log_message("cannot merge old profiles: %s", error.text);
    if (result <= 0) {
        pause = result < 0 ? 10 * COMPACTION_PERIOD : COMPACTION_PERIOD;
        // What a merge or a busy interval took goes back to the system.
        malloc_trim(0);
    }
    daemon->next_compaction = clock_monotonic() + pause;
}
