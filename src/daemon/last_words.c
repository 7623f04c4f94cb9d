// What a process held when the OOM killer ended it: stored at once, and told in the log.
#include "daemon/daemon_private.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/units.h"
#include "report/kills.h"
#include "report/largest_stacks.h"

// Any user can have processes killed without end. After 20 at once, one in each of these is kept.
#define LAST_WORDS_DEBT (30 * SECOND)
#define MAX_LAST_WORDS_DEBT (20 * LAST_WORDS_DEBT)

static void log_last_words(const struct profile *profile)
{
    struct oom_kill victim = oom_kill_of(profile);
    log_message("the OOM killer ended %s (process %" PRId64 ", service %s), which held %s; its "
                "largest stacks:",
                victim.comm, victim.pid, victim.service, format_rough_size(victim.bytes).text);
    CLEANUP(string_list_free) string_list lines = {0};
    word_largest_stacks(profile, &lines);
    VEC_FOREACH (line, &lines)
        log_message("%s", *line);
}

void daemon_keep_last_words(struct daemon *daemon)
{
    struct profile *profiles[KIND_COUNT] = {0};
    while ((profiles[KIND_OOM] = feed_take_last_words(daemon->feed))) {
        uint64_t now = clock_monotonic();
        bool is_kept = !debt_exceeds(&daemon->last_words, MAX_LAST_WORDS_DEBT, now);
        if (is_kept) {
            debt_add(&daemon->last_words, LAST_WORDS_DEBT, now);
            log_last_words(profiles[KIND_OOM]);
            daemon_keep_profiles(daemon, profiles);
        }
        profile_free(profiles[KIND_OOM]);
        LOCK_SCOPE(&daemon->mutex);
        daemon->status.stored_oom_kills += is_kept;
        daemon->status.dropped_oom_kills += !is_kept;
    }
}
