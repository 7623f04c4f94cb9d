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

// A far larger victim than the others is always kept, so that small ones do not crowd it out.
static bool has_room_for(struct daemon *daemon, int64_t bytes)
{
    uint64_t now = clock_monotonic();
    if (!debt_exceeds(&daemon->last_words, 0, now))
        daemon->largest_victim = 0;
    if (debt_exceeds(&daemon->last_words, MAX_LAST_WORDS_DEBT, now) &&
        bytes / 2 <= daemon->largest_victim)
        return false;
    debt_add(&daemon->last_words, LAST_WORDS_DEBT, now);
    daemon->largest_victim = MAX(daemon->largest_victim, bytes);
    return true;
}

void daemon_keep_last_words(struct daemon *daemon)
{
    struct profile *profiles[KIND_COUNT] = {0};
    while ((profiles[KIND_OOM] = feed_take_last_words(daemon->feed))) {
        if (!has_room_for(daemon, oom_kill_of(profiles[KIND_OOM]).bytes)) {
            profile_free(profiles[KIND_OOM]);
            continue;
        }
        log_last_words(profiles[KIND_OOM]);
        daemon_keep_profiles(daemon, profiles);
        LOCK_SCOPE(&daemon->mutex);
        daemon->status.oom_profiles++;
    }
}
