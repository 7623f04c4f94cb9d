#include "output/upload/schedule.h"

#include <limits.h>

#include "output/upload/retry.h"

// The longest delay follows the interval, within these bounds.
#define DELAY_INTERVALS 6
#define LEAST_LONGEST_DELAY (2 * SECOND)
#define MOST_LONGEST_DELAY MINUTE
// How much longer a profile that keeps failing may rest than the others.
#define SETBACK_DELAY_FACTOR 5
// Of one profile, after answers that its protocol says not to retry. A few tries ride out a hiccup.
#define MAX_DISCOURAGED_TRIES 5

// One stray success of a backend that refuses all else must not cost the whole backlog.
#define GIVE_UPS_PER_SUCCESS 8

// A profile that did not get through.
struct setback {
    uint64_t serial;
    unsigned failures, discouraged_tries;
    uint64_t not_before;
    bool was_refused;  // at its latest try
    bool is_doomed;    // and only GIVE_UPS_PER_SUCCESS has kept it
    uint64_t accepted; // the schedule's count after that
};

struct schedule schedule_of(uint64_t interval)
{
    uint64_t longest = MIN(interval, MOST_LONGEST_DELAY) * DELAY_INTERVALS;
    return (struct schedule){.longest_delay =
                                 MIN(MAX(longest, LEAST_LONGEST_DELAY), MOST_LONGEST_DELAY)};
}

void schedule_free(struct schedule *schedule)
{
    U64MAP_FOREACH (slot, &schedule->setbacks)
        free(slot->value);
    u64map_free(&schedule->setbacks);
}

static bool free_if_gone(void *value, void *context)
{
    const store_entries *waiting = context;
    uint64_t serial = ((struct setback *)value)->serial;
    size_t at = COUNT_LEADING(i, waiting->count, waiting->items[i].first < serial);
    if (at < waiting->count && waiting->items[at].first == serial)
        return false;
    free(value);
    return true;
}

static bool is_refused_alone(const struct schedule *schedule, const struct setback *setback)
{
    return setback && setback->was_refused && schedule->accepted > setback->accepted &&
           (schedule->give_ups_left || !setback->is_doomed);
}

// The newest profile of each kind is fresh until it has been tried.
static const struct store_entry *find_fresh(const struct schedule *schedule,
                                            const store_entries *waiting)
{
    const struct store_entry *fresh = NULL;
    kind_set seen = 0;
    for (size_t i = waiting->count; i > 0; i--) {
        const struct store_entry *entry = &waiting->items[i - 1];
        if (entry->first < schedule->first_fresh || seen & KIND_BIT(entry->kind))
            break;
        seen |= KIND_BIT(entry->kind);
        fresh = entry;
    }
    return fresh;
}

const struct store_entry *schedule_next(struct schedule *schedule, const store_entries *waiting,
                                        uint64_t now, bool hurried, uint64_t *ask_again)
{
    *ask_again = hurried ? schedule->hold_until : schedule->not_before;
    if (waiting->count && now < *ask_again)
        return NULL;
    *ask_again = UINT64_MAX;
    const struct store_entry *fresh = find_fresh(schedule, waiting);
    if (fresh) {
        schedule->first_fresh = fresh->first + 1;
        return fresh;
    }
    // Retention takes profiles without a word.
    if (schedule->setbacks.count > 2 * waiting->count)
        u64map_filter(&schedule->setbacks, free_if_gone, (void *)waiting);

    const struct store_entry *probe = NULL;
    uint64_t earliest = UINT64_MAX;
    VEC_FOREACH (entry, waiting) {
        const struct setback *setback = u64map_get(&schedule->setbacks, entry->first);
        if (!setback || is_refused_alone(schedule, setback))
            return entry;
        if (!setback->was_refused) {
            if (setback->not_before <= now || hurried)
                return entry;
            *ask_again = MIN(*ask_again, setback->not_before);
        } else if (setback->not_before < earliest) {
            earliest = setback->not_before;
            probe = entry;
        }
    }
    if (probe && schedule->next_probe <= now)
        return probe;
    *ask_again = probe ? MIN(*ask_again, schedule->next_probe) : *ask_again;
    return NULL;
}

bool schedule_was_tried(const struct schedule *schedule, uint64_t serial)
{
    return u64map_get(&schedule->setbacks, serial);
}

bool schedule_is_last_try(const struct schedule *schedule, uint64_t serial)
{
    const struct setback *setback = u64map_get(&schedule->setbacks, serial);
    return (is_refused_alone(schedule, setback) && schedule->give_ups_left) ||
           (setback && setback->discouraged_tries + 1 >= MAX_DISCOURAGED_TRIES);
}

bool schedule_note(struct schedule *schedule, uint64_t serial, const struct upload_attempt *attempt,
                   uint64_t now, uint64_t random)
{
    bool is_refused = attempt->result == UPLOAD_REFUSED;
    AUTO_FREE struct setback *setback =
        u64map_remove(&schedule->setbacks, serial) ?: NEW(struct setback);
    setback->is_doomed = is_refused && (setback->is_doomed || is_refused_alone(schedule, setback));
    bool gives_up = is_refused && is_refused_alone(schedule, setback) && schedule->give_ups_left;
    schedule->give_ups_left -= gives_up;
    schedule->accepted += attempt->accepted;
    if (attempt->accepted) {
        schedule->failures = setback->failures = setback->discouraged_tries = 0;
        schedule->give_ups_left = GIVE_UPS_PER_SUCCESS;
    }
    if (attempt->result == UPLOAD_DELIVERED || attempt->is_final || gives_up)
        return true;

    uint64_t longest = schedule->longest_delay;
    if (is_refused) {
        // The backend answers, so the others need not wait: they show whose fault it is.
        setback->not_before = now;
        schedule->next_probe = now + retry_delay(UINT_MAX, longest, 0, random);
    } else {
        schedule->not_before =
            now + retry_delay(++schedule->failures, longest, attempt->retry_after, random);
        schedule->hold_until = now + MIN(attempt->retry_after, RETRY_AFTER_MAX);
        // One step ahead of the common delay, so that another profile has the next turn.
        setback->not_before =
            now + retry_delay(++setback->failures + 1, longest * SETBACK_DELAY_FACTOR, 0, random);
    }
    setback->discouraged_tries += attempt->discourages_retry;
    if (setback->discouraged_tries >= MAX_DISCOURAGED_TRIES)
        return true;
    setback->serial = serial;
    setback->was_refused = is_refused;
    setback->accepted = schedule->accepted;
    u64map_put(&schedule->setbacks, serial, TAKE_PTR(setback));
    return false;
}
