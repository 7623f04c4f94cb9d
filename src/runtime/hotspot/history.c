#include "runtime/hotspot/history.h"

#include "base/clock.h"

// Longer than the time between two drains.
#define MAX_UNWATCHED_TIME (3 * SECOND)
#define MIN_CALM_TIME SECOND
#define HIDDEN_SWEEP_PERIOD (40 * MILLISECOND)

static void release(struct releases *releases, uint64_t time)
{
    releases->count++;
    releases->last_at = MAX(releases->last_at, time);
}

static uint64_t last_collection_time(struct jvm_history *history,
                                     const struct jvm_counters *counters)
{
    uint64_t now = counters->read_until, uptime = MAX(counters->uptime, counters->last_collection);
    if (uptime && uptime < now && (!history->started_by || now - uptime < history->started_by))
        history->started_by = now - uptime;
    if (!history->started_by || counters->last_collection == history->last.last_collection)
        return now;
    return MIN(now, history->started_by + counters->last_collection);
}

void jvm_history_note(struct jvm_history *history, const struct jvm_counters *counters)
{
    const struct jvm_counters *last = &history->last;
    uint64_t now = counters->read_until, collected_by = last_collection_time(history, counters);
    if (counters->collections != last->collections) {
        history->collected_by = collected_by;
        release(&history->code, collected_by);
    }
    // A class is unloaded by a collection that began when none of its methods was running.
    uint64_t classes = counters->unloaded_classes - last->unloaded_classes;
    uint64_t collections = counters->collections - last->collections;
    bool is_dated = counters->collections && !counters->hides_collections;
    if (classes)
        release(&history->methods, is_dated ? history->collected_by : now);
    history->unloadings += counters->hides_collections
                               ? classes
                               : MIN(classes, MAX(collections + history->was_collecting, 1));
    history->was_collecting = collections;
    // Up to version 17, the JVM frees code in the second sweep after it last ran, at the earliest.
    if (counters->sweeps != last->sweeps && last->read_until) {
        release(&history->code, counters->sweeps - last->sweeps > 1 ? now : history->swept_by);
        history->swept_by = now;
    }
    // These have no known time, so what is kept is only checked again.
    if (counters->hides_sweeps && now - history->swept_by > HIDDEN_SWEEP_PERIOD) {
        release(&history->code, 0);
        history->swept_by = now;
    }
    if (counters->safepoints != last->safepoints)
        release(&history->methods, 0);
    history->last = *counters;
}

uint64_t jvm_history_epoch(const struct jvm_history *history, const struct releases *releases,
                           uint64_t time)
{
    uint64_t watched_until = history->last.read_from;
    bool is_unsure = time > watched_until && (time - watched_until > MAX_UNWATCHED_TIME ||
                                              time < releases->last_at + MIN_CALM_TIME);
    return is_unsure ? 0 : releases_epoch(releases, time);
}
