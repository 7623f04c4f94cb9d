#include "recorder/sources.h"

#include <assert.h>

#include "base/clock.h"
#include "sample/cpu_source.h"
#include "sample/event_source.h"
#include "sample/heap_source.h"
#include "sample/memory_source.h"
#include "sample/off_cpu_source.h"
#include "sample/probe_source.h"
#include "sample/waker_source.h"

_Static_assert(KIND_COUNT <= MAX_SOURCES, "a kind is the index of its source");
_Static_assert(MAX_KIND_VALUES <= MAX_SAMPLE_VALUES, "a sample has room for any kind's values");

static struct source *open_cpu(const struct recorder_settings *settings, struct error *error)
{
    return cpu_source_new(settings->frequency, settings->continuous, error);
}

// Takes both, and returns NULL unless both could be opened.
static struct source *join(struct source *first, struct source *partner)
{
    struct source **end = &first->partner;
    while (*end)
        end = &(*end)->partner;
    if ((*end = partner))
        return first;
    source_free(first);
    return NULL;
}

static struct source *open_waits(enum wait_use use, const struct recorder_settings *settings,
                                 struct error *error)
{
    struct source *waits =
        off_cpu_source_new(use, settings->frequency, !settings->is_command_held, error);
    return waits && settings->with_wakers ? join(waits, waker_source_new(waits->rate, error))
                                          : waits;
}

static struct source *open_off_cpu(const struct recorder_settings *settings, struct error *error)
{
    return open_waits(settings->continuous ? WAITS_FOR_DAEMON : WAITS_FOR_RECORD, settings, error);
}

static struct source *open_probe(const struct recorder_settings *settings, struct error *error)
{
    return probe_source_new(settings->probes, settings->probe_count, error);
}

static struct source *open_wall(const struct recorder_settings *settings, struct error *error)
{
    // Single calls cannot be scaled to their threads' clocks, so more of their waits are captured.
    struct source *wall =
        open_waits(settings->probe_count ? WAITS_FOR_RECORD : WAITS_FOR_WALL, settings, error);
    if (!wall)
        return NULL;
    wall->period = SECOND / settings->frequency;
    wall = join(wall, running_source_new(settings->frequency, error));
    return wall && settings->probe_count ? join(wall, open_probe(settings, error)) : wall;
}

static struct source *open_memory(const struct recorder_settings *settings, struct error *error)
{
    return memory_source_new(settings->continuous, settings->is_command_held, error);
}

static struct source *open_heap(const struct recorder_settings *settings, struct error *error)
{
    return heap_source_new(settings->continuous, error);
}

static struct source *open_event(const struct recorder_settings *settings, struct error *error)
{
    return event_source_new(settings->event, settings->frequency, error);
}

static struct source *(*const openers[KIND_COUNT])(const struct recorder_settings *,
                                                   struct error *) = {
    [KIND_CPU] = open_cpu,       [KIND_OFF_CPU] = open_off_cpu, [KIND_PROBE] = open_probe,
    [KIND_MEMORY] = open_memory, [KIND_HEAP] = open_heap,       [KIND_EVENT] = open_event,
    [KIND_WALL] = open_wall,
};

const struct source *source_probes(const struct source *source)
{
    while (source && !source->tag_group_key)
        source = source->partner;
    return source;
}

struct source *source_open(enum profile_kind kind, const struct recorder_settings *settings,
                           struct error *error)
{
    assert(kind < KIND_COUNT && openers[kind]);
    struct source *source = openers[kind](settings, error);
    if (source)
        source->index = kind;
    return source;
}
