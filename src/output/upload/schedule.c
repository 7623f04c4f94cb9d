#include "output/upload/schedule.h"

#include "output/upload/retry.h"

// The longest delay follows the interval, within these bounds.
#define DELAY_INTERVALS 6
#define LEAST_LONGEST_DELAY (2 * SECOND)
#define MOST_LONGEST_DELAY MINUTE
// How much longer a profile that keeps failing may rest than the others.
#define SETBACK_DELAY_FACTOR 5
// Forgetting a setback costs only an early retry.
#define MAX_SETBACKS 1024

struct schedule schedule_of(uint64_t interval)
{
    uint64_t longest = MIN(interval, MOST_LONGEST_DELAY) * DELAY_INTERVALS;
    return (struct schedule){.longest_delay =
                                 MIN(MAX(longest, LEAST_LONGEST_DELAY), MOST_LONGEST_DELAY)};
}

void schedule_free(struct schedule *schedule)
{
    vec_free(&schedule->setbacks);
}

static struct setback *find_setback(const struct schedule *schedule, uint64_t serial)
{
    VEC_FOREACH (setback, &schedule->setbacks) {
        if (setback->serial == serial)
            return setback;
    }
    return NULL;
}

// The newest profile of each kind is fresh until it has been tried.
static const struct store_entry *find_fresh(const struct schedule *schedule,
                                            const store_entries *waiting)
{
    const struct store_entry *fresh = NULL;
    for (size_t i = waiting->count; i > 0 && waiting->count - i < STORE_KIND_COUNT; i--) {
        const struct store_entry *entry = &waiting->items[i - 1];
        if (entry->first < schedule->first_fresh || (fresh && fresh->kind == entry->kind))
            break;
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
    VEC_FOREACH (entry, waiting) {
        const struct setback *setback = find_setback(schedule, entry->first);
        if (!setback || setback->not_before <= now || hurried)
            return entry;
        *ask_again = MIN(*ask_again, setback->not_before);
    }
    return NULL;
}

struct upload_progress schedule_progress(const struct schedule *schedule, uint64_t serial)
{
    const struct setback *setback = find_setback(schedule, serial);
    return setback ? setback->progress : (struct upload_progress){0};
}

// Gives a blank one if the profile had none.
static struct setback take_setback(struct schedule *schedule, uint64_t serial)
{
    const struct setback *found = find_setback(schedule, serial);
    if (!found)
        return (struct setback){.serial = serial};
    struct setback setback = *found;
    vec_splice(&schedule->setbacks, found - schedule->setbacks.items, 1, NULL, 0);
    return setback;
}

void schedule_note(struct schedule *schedule, uint64_t serial, const struct upload_attempt *attempt,
                   struct upload_progress progress, uint64_t now, uint64_t random)
{
    struct setback setback = take_setback(schedule, serial);
    if (attempt->has_advanced)
        schedule->failures = setback.failures = 0;
    if (attempt->result == UPLOAD_DELIVERED || attempt->result == UPLOAD_REFUSED)
        return;

    uint64_t longest = schedule->longest_delay;
    schedule->not_before =
        now + retry_delay(++schedule->failures, longest, attempt->retry_after, random);
    schedule->hold_until = now + MIN(attempt->retry_after, RETRY_AFTER_MAX);
    setback.progress = progress;
    // One step ahead of the common delay, so that another profile has the next turn.
    setback.not_before =
        now + retry_delay(++setback.failures + 1, longest * SETBACK_DELAY_FACTOR, 0, random);
    if (schedule->setbacks.count == MAX_SETBACKS)
        vec_splice(&schedule->setbacks, 0, 1, NULL, 0);
    vec_push(&schedule->setbacks, setback);
}
