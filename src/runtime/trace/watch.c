#include "runtime/trace/watch.h"

#include "base/clock.h"
#include "runtime/target.h"

// A look reads /proc/PID/maps, which takes about a microsecond for each mapping.
#define PAUSE_PER_MAPPING (200 * MICROSECOND)

// Each pause is as long as all before it times `growth`, as most publish soon after their start.
static const struct pace {
    uint64_t min_age; // most processes end younger, and are spared the look
    uint64_t min_pause, max_pause, growth;
    uint64_t max_pause_when_found; // a look is then one small read
    uint64_t urgent_pause;
    uint32_t min_samples; // between two looks, which bounds their share of a sample's cost
} FOR_RECORD = {.min_age = 20 * MILLISECOND,
                .min_pause = 20 * MILLISECOND,
                .max_pause = SECOND,
                .growth = 1,
                .max_pause_when_found = SECOND,
                .urgent_pause = 20 * MILLISECOND,
                .min_samples = 1},
  FOR_DAEMON = {.min_age = SECOND,
                .min_pause = 2 * SECOND,
                .max_pause = 10 * MINUTE,
                .growth = 3,
                .max_pause_when_found = 30 * SECOND,
                .urgent_pause = SECOND,
                .min_samples = 16};

struct look {
    struct context_watch *watch;
    struct process *process;
};

void context_watch_free(struct context_watch *watch)
{
    published_free(&watch->published);
}

static void seek(void *search)
{
    published_seek(search);
}

static void discard(void *search)
{
    published_free(&((struct published_search *)search)->found);
    free(search);
}

static void adopt(struct published *known, struct published *found)
{
    known->service_name = known->service_name ?: TAKE_PTR(found->service_name);
    known->service_version = known->service_version ?: TAKE_PTR(found->service_version);
    known->has_thread_context = found->has_thread_context;
    string_list former = known->keys;
    known->keys = found->keys;
    found->keys = former;
}

static void end_look(void *context, void *data)
{
    AUTO_FREE struct look *look = context;
    struct published_search *search = data;
    struct context_watch *watch = look->watch;
    watch->ticket = 0;
    watch->not_before = clock_monotonic() + (search ? search->mappings * PAUSE_PER_MAPPING
                                                    : TARGET_PAUSE_AFTER_TIMEOUT);
    // By now the PID may stand for another program.
    if (search && !look->process->replaced_at) {
        watch->address = search->address;
        watch->published_at = search->published_at;
        if (search->is_new)
            adopt(&watch->published, &search->found);
    }
    if (search)
        discard(search);
    process_unref(look->process);
}

static uint64_t start_look(struct context_watch *watch, struct process *process,
                           struct errand_runner *errands)
{
    struct published_search *search = NEW(struct published_search);
    *search = (struct published_search){.remote = {.thread = process->thread, .pid = process->pid},
                                        .address = watch->address,
                                        .published_at = watch->published_at};
    struct look *look = NEW(struct look);
    *look = (struct look){.watch = watch, .process = process_ref(process)};
    return errand_start(errands, &(struct errand){.run = seek,
                                                  .discard = discard,
                                                  .data = search,
                                                  .done = end_look,
                                                  .context = look,
                                                  .resource = TARGET_RESOURCE_BASE + process->pid,
                                                  .account = process->cgroup_id,
                                                  .timeout = TARGET_TIMEOUT});
}

static bool is_due(const struct context_watch *watch, const struct process *process,
                   const struct sample_record *record, const struct pace *pace)
{
    if (!watch->first_look_at)
        return record->time >= process->began_at + pace->min_age;
    if (watch->samples < pace->min_samples ||
        (!watch->address && watch->generation && watch->generation == record->mapping_generation))
        return false;
    uint64_t pause = (watch->last_look_at - watch->first_look_at) * pace->growth;
    pause = MIN(MAX(pause, pace->min_pause),
                watch->address ? pace->max_pause_when_found : pace->max_pause);
    return record->time >= watch->last_look_at + pause;
}

uint64_t context_watch_attend(struct context_watch *watch, struct process *process,
                              const struct sample_record *record, struct errand_runner *errands,
                              bool is_continuous)
{
    const struct pace *pace = is_continuous ? &FOR_DAEMON : &FOR_RECORD;
    bool is_urgent = watch->is_urgent && record->time >= watch->urged_at + pace->urgent_pause;
    watch->is_urgent = false;
    watch->samples++;
    if (watch->ticket) {
        watch->is_awaited |= is_urgent;
        return watch->is_awaited ? watch->ticket : 0;
    }
    bool can_have_one = (record->flags & (SAMPLE_HAS_USER | SAMPLE_IS_LEVEL)) &&
                        !(record->flags & SAMPLE_KERNEL_THREAD) && !process->replaced_at;
    if (!can_have_one || !(is_urgent || is_due(watch, process, record, pace)))
        return 0;
    uint64_t now = clock_monotonic();
    if (now < watch->not_before)
        return 0;
    // A process that was running before has its name from its first sample on.
    watch->is_awaited = is_urgent || !watch->first_look_at;
    watch->first_look_at = watch->first_look_at ?: now;
    watch->last_look_at = now;
    watch->urged_at = is_urgent ? now : watch->urged_at;
    watch->samples = 0;
    watch->generation = record->mapping_generation;
    watch->ticket = start_look(watch, process, errands);
    return watch->is_awaited ? watch->ticket : 0;
}
