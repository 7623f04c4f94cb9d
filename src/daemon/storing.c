// What the loop does with the store: adding, retention and merging, and the messages about them.
#include "daemon/daemon_private.h"

#include <malloc.h>

#include "base/log.h"
#include "base/priority.h"
#include "base/units.h"

// The finest step that profiles are merged into.
#define COMPACTION_PERIOD MINUTE
// After a long downtime there is much to merge; pauses keep that to about 5% of one CPU.
#define COMPACTION_PAUSE_FACTOR 20
// Less is a time daemon at its work.
#define NOTABLE_JUMP MINUTE

static void say_if_far_apart(const char *opening, int64_t distance, uint64_t limit,
                             const char *if_positive, const char *if_negative)
{
    if ((uint64_t)llabs(distance) > limit)
        log_message("%s %s %s (profiles are dated by the clock, but age only while profd records)",
                    opening, format_rough_duration(llabs(distance)).text,
                    distance > 0 ? if_positive : if_negative);
}

static void watch_clock(struct daemon *daemon)
{
    uint64_t now = clock_realtime();
    int64_t offset = (int64_t)(now - clock_read(CLOCK_BOOTTIME));
    if (daemon->clock_offset) {
        say_if_far_apart("the clock has jumped", offset - daemon->clock_offset, NOTABLE_JUMP,
                         "ahead", "back");
    } else {
        uint64_t newest = store_stats(daemon->store).newest_end ?: now;
        say_if_far_apart("the last stored profile is dated", (int64_t)(newest - now),
                         newest > now ? NOTABLE_JUMP : daemon->settings->limits.max_age,
                         "in the future", "ago");
    }
    daemon->clock_offset = offset;
}

void daemon_prune(struct daemon *daemon)
{
    watch_clock(daemon);
    struct store_limits limits = daemon->settings->limits;
    bool uploading = upload_is_enabled(&daemon->settings->upload);
    enum store_shortage shortage = store_prune(daemon->store, limits, clock_realtime(), uploading);
    if (shortage == STORE_AT_MAX_SIZE)
        log_once(&daemon->said_max_size,
                 "the store has reached max-size, %s, so profiles go before max-age",
                 format_size(limits.max_size).text);
    if (shortage == STORE_AT_MIN_FREE)
        log_once(&daemon->said_min_free,
                 "the disk has less room than min-free, %s, so profiles go before max-age",
                 format_size(limits.min_free).text);
    if (shortage == STORE_UNDER_MIN_FREE)
        log_once(&daemon->said_short_disk,
                 "the disk has less room than min-free, %s; the store is too small to make up for "
                 "that, so it keeps its profiles",
                 format_size(limits.min_free).text);
    if (uploading && !daemon->said_backlog_expired && store_stats(daemon->store).expired_waiting)
        log_once(&daemon->said_backlog_expired,
                 "profiles that were never uploaded are being deleted (mend the upload, or "
                 "raise max-size or max-age, or make room on the disk)");
}

// One message when writing starts to fail and one when it works again, however long that takes.
static void note_write(struct daemon *daemon, bool failed)
{
    if (failed && !daemon->status.last_write_failed)
        log_message("%s (sampling and uploads go on, and the latest profiles wait in memory until "
                    "this is mended)",
                    daemon->write_error.text);
    else if (!failed && daemon->status.last_write_failed)
        log_message("storing profiles again");
    LOCK_SCOPE(&daemon->mutex);
    daemon->status.last_write_failed = failed;
}

// Returns the CPU time that it adds to the sum.
static uint64_t count_time(struct daemon *daemon, uint64_t *sum, uint64_t cpu_before)
{
    uint64_t spent = clock_thread_cpu() - cpu_before;
    LOCK_SCOPE(&daemon->mutex);
    *sum += spent;
    return spent;
}

// Many hosts have no heap to profile. One empty profile says that the last one has gone.
static bool is_heap_news(struct daemon *daemon, const struct profile *heap)
{
    bool was_empty = daemon->is_heap_empty;
    daemon->is_heap_empty = !profile_sample_count(heap);
    return !daemon->is_heap_empty ||
           (!was_empty && store_stats(daemon->store).kinds & KIND_BIT(KIND_HEAP));
}

void daemon_keep_profiles(struct daemon *daemon, struct profile *profiles[KIND_COUNT])
{
    uint64_t cpu_before = clock_thread_cpu();
    bool waits = upload_is_enabled(&daemon->settings->upload), has_any = false, failed = false;
    FOR_EACH_KIND (kind, ALL_KINDS) {
        if (kind == KIND_HEAP && profiles[kind] && !is_heap_news(daemon, profiles[kind]))
            profile_free(TAKE_PTR(profiles[kind]));
        if (!profiles[kind])
            continue;
        has_any = true;
        failed |= store_add(daemon->store, kind, profiles[kind], waits && kind != KIND_OOM,
                            &daemon->write_error) < 0;
        profile_free(TAKE_PTR(profiles[kind]));
    }
    if (!has_any)
        return;
    note_write(daemon, failed);
    daemon_prune(daemon);
    spool_wake(daemon->spool);
    count_time(daemon, &daemon->status.storing_time, cpu_before);
}

static bool is_stopping(void *context)
{
    const struct daemon *daemon = context;
    return daemon->stop_deadline;
}

// Merging comes first, as the room that it makes costs no stack.
static int compact_or_fold(struct daemon *daemon, struct error *error)
{
    struct store_limits limits = daemon->settings->limits;
    bool uploading = upload_is_enabled(&daemon->settings->upload);
    uint64_t now = clock_realtime();
    int result = store_compact(daemon->store, now, uploading, is_stopping, daemon, error);
    if (result != 0)
        return result;
    result = store_fold(daemon->store, limits, now, uploading, is_stopping, daemon, error);
    if (result > 0)
        log_once(&daemon->said_folding,
                 "the store nears max-size, %s, or the room that min-free leaves, so its oldest "
                 "profiles keep less detail",
                 format_size(limits.max_size).text);
    return result;
}

void daemon_compact(struct daemon *daemon)
{
    UNHURRIED_SCOPE;
    struct error error;
    uint64_t cpu_before = clock_thread_cpu();
    int result = compact_or_fold(daemon, &error);
    uint64_t pause =
        count_time(daemon, &daemon->status.merging_time, cpu_before) * COMPACTION_PAUSE_FACTOR;
    if (result < 0 && !daemon->status.last_write_failed)
        log_message("cannot merge old profiles: %s", error.text);
    if (result <= 0) {
        pause = result < 0 ? 10 * COMPACTION_PERIOD : COMPACTION_PERIOD;
        // What a merge or a busy interval took goes back to the system.
        malloc_trim(0);
    }
    daemon->next_compaction = clock_monotonic() + pause;
}
