#include "report/waits.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/trace_id.h"
#include "profile/display.h"
#include "profile/kind.h"

// A thread that waits for work for this share of its time is mostly idle.
#define MOSTLY 0.8
// One that did next to nothing else is still, if its waits there last most of the profile, or in a
// long profile this long.
#define NEARLY_ALL 0.99
#define LONG_WAIT (10 * SECOND)
// So many still threads in one place are a pool. One or two may be what the reader is looking for,
// and cannot drown much.
#define SMALLEST_POOL 3
// So many that mostly sleep, on a timer or without ever waking, are heartbeats or open connections,
// if that lasts for this share of the profile.
#define SMALLEST_CROWD 100
#define LASTING 0.5

const char *const STATE_NAMES[STATE_COUNT] = {"running", "sleeping", "runnable", "throttled"};

// The daemon leaves out the tid, so there a thread is all that have one name.
static const char *const PROCESS_LABELS[] = {"host", "pid", "comm"};
static const char *const THREAD_LABELS[] = {"tid", "thread_name", PROFILE_TASK_LABEL};
// Whatever a thread waits for in a slow call or a trace, somebody is waiting for that thread.
static const char *const REQUEST_LABELS[] = {PROFILE_CALL_LABEL, TRACE_ID_LABEL};

struct frame_run {
    uint32_t first, count;
};

struct owner {
    bool is_known, is_task, is_in_request;
    bool is_stored; // by the daemon
    enum wait_state state;
    uint32_t process, thread;
    string_id comm;
};

// The time that one thread slept in one place.
struct stay {
    uint32_t place, process, thread;
    enum wait_idleness idleness;
    enum wait_reason reason;
    double time, waits;
    bool is_stored, is_idle;
};

// A stack down to its call, in the processes of one name.
struct place {
    bool is_idle;
    double still_time, crowd_time;
};

struct reading {
    const struct profile *profile;
    struct wait_frame_cache *cache;
    VEC(struct wait_frame) frames;
    VEC(struct frame_run) locations; // in `frames`
    VEC(struct owner) owners;        // for each label set
    VEC(struct wait_frame) stack;
    VEC(uint32_t) stack_locations; // for each frame of `stack`

    struct intern process_ids, thread_ids, place_ids, stay_ids;
    VEC(double) process_times, thread_times;
    VEC(struct stay) stays;
};

static void reading_free(struct reading *reading)
{
    vec_free(&reading->frames);
    vec_free(&reading->locations);
    vec_free(&reading->owners);
    vec_free(&reading->stack);
    vec_free(&reading->stack_locations);
    intern_free(&reading->process_ids);
    intern_free(&reading->thread_ids);
    intern_free(&reading->place_ids);
    intern_free(&reading->stay_ids);
    vec_free(&reading->process_times);
    vec_free(&reading->thread_times);
    vec_free(&reading->stays);
}

bool profile_has_waits(const struct profile *profile)
{
    const struct kind *kind = kind_of(profile);
    return kind == &KINDS[KIND_OFF_CPU] || kind == &KINDS[KIND_WALL];
}

// ---- Stacks ----

static struct wait_frame read_frame(struct reading *reading,
                                    const struct profile_location *location, size_t line)
{
    const struct profile *profile = reading->profile;
    string_id file = 0;
    if (location->line_count)
        file = profile_function(profile, profile->lines.items[location->first_line + line].function)
                   ->filename;
    const char *module = profile_string(
        profile, location->mapping ? profile_mapping(profile, location->mapping)->filename : 0);
    AUTO_FREE char *made = NULL;
    const char *name = profile_frame_name(profile, location, line, &made);
    const char *source = profile_string(profile, file);
    bool is_machine_code = location->mapping || location->address;
    return wait_frame_of(reading->cache, name, module, source,
                         frame_kind_of(name, is_machine_code ? module : NULL, source, false));
}

static struct frame_run frames_of(struct reading *reading, uint32_t id)
{
    struct frame_run *run = &reading->locations.items[id];
    if (!run->count) {
        const struct profile_location *location = profile_location(reading->profile, id);
        *run = (struct frame_run){reading->frames.count, MAX(location->line_count, 1)};
        for (size_t line = 0; line < run->count; line++)
            vec_push(&reading->frames, read_frame(reading, location, line));
    }
    return *run;
}

static void expand_stack(struct reading *reading, uint32_t stack)
{
    size_t depth;
    const uint32_t *locations = profile_stack(reading->profile, stack, &depth);
    reading->stack.count = reading->stack_locations.count = 0;
    for (size_t i = 0; i < depth; i++) {
        struct frame_run run = frames_of(reading, locations[i]);
        for (size_t j = 0; j < run.count && reading->stack.count < WAITS_MAX_DEPTH; j++) {
            vec_push(&reading->stack, reading->frames.items[run.first + j]);
            vec_push(&reading->stack_locations, locations[i]);
        }
    }
}

static enum wait_idleness read_stack(struct reading *reading, bool is_task, struct wait *wait)
{
    const struct wait_frame *frames = reading->stack.items;
    size_t count = reading->stack.count, waiter = count;
    while (waiter && !frames[waiter - 1].is_waker_mark)
        waiter--;
    wait->call = wait->waker_end = waiter;
    if (waiter)
        wait->waker_call = wait_read_stack(frames, waiter - 1, false).call;
    if (wait->state == STATE_RUNNING || wait->state == STATE_COUNT || waiter == count)
        return IDLE_NEVER;
    struct wait_reading read = wait_read_stack(frames + waiter, count - waiter, is_task);
    wait->call += read.call;
    if (wait->state != STATE_SLEEPING)
        return IDLE_NEVER;
    wait->reason = read.reason;
    return read.idleness;
}

// ---- Threads ----

static uint32_t identify(const struct profile *profile, uint32_t label_set, struct intern *ids,
                         uint32_t within, const char *const keys[static 3])
{
    int64_t key[7] = {within};
    for (size_t i = 0; i < 3; i++) {
        const struct profile_label *label = profile_find_label(profile, label_set, keys[i]);
        key[2 * i + 1] = label ? label->text : 0;
        key[2 * i + 2] = label ? label->number : 0;
    }
    return intern_add_record(ids, key, sizeof(key));
}

static const struct owner *owner_of(struct reading *reading, uint32_t set)
{
    const struct profile *profile = reading->profile;
    struct owner *owner = &reading->owners.items[set];
    if (owner->is_known)
        return owner;
    const struct profile_label *state = profile_find_label(profile, set, PROFILE_STATE_LABEL);
    const struct profile_label *comm = profile_find_label(profile, set, "comm");
    *owner = (struct owner){
        .is_known = true,
        .is_task = profile_find_label(profile, set, PROFILE_TASK_LABEL) &&
                   !profile_find_label(profile, set, "thread_name"),
        .is_stored = !profile_find_label(profile, set, "tid") &&
                     !profile_find_label(profile, set, PROFILE_TASK_LABEL),
        .state = STATE_COUNT,
        .process = identify(profile, set, &reading->process_ids, 0, PROCESS_LABELS),
        .comm = comm ? comm->text : 0,
    };
    owner->thread = identify(profile, set, &reading->thread_ids, owner->process, THREAD_LABELS);
    for (enum wait_state each = 0; state && each < STATE_COUNT; each++) {
        if (text_equal(profile_string(profile, state->text), STATE_NAMES[each]))
            owner->state = each;
    }
    for (size_t i = 0; i < ARRAY_SIZE(REQUEST_LABELS); i++)
        owner->is_in_request |= profile_find_label(profile, set, REQUEST_LABELS[i]) != NULL;
    vec_pad_with_zeros(&reading->process_times, owner->process + 1);
    vec_pad_with_zeros(&reading->thread_times, owner->thread + 1);
    return owner;
}

// ---- Idleness ----

static uint32_t stay_of(struct reading *reading, const struct owner *owner, const struct wait *wait,
                        enum wait_idleness idleness)
{
    vec_push(&reading->stack_locations, owner->comm);
    vec_push(&reading->stack_locations, wait->reason);
    uint32_t place =
        intern_add_record(&reading->place_ids, &reading->stack_locations.items[wait->call],
                          (reading->stack_locations.count - wait->call) * sizeof(uint32_t));
    uint32_t key[] = {place, owner->thread};
    uint32_t id = intern_add_record(&reading->stay_ids, key, sizeof(key));
    if (id == reading->stays.count)
        vec_push(&reading->stays, {.place = place,
                                   .process = owner->process,
                                   .thread = owner->thread,
                                   .idleness = idleness,
                                   .reason = wait->reason,
                                   .is_stored = owner->is_stored});
    return id;
}

static bool is_still(const struct reading *reading, const struct stay *stay)
{
    double most = MOSTLY * (double)reading->profile->duration_nanos;
    return stay->time >= NEARLY_ALL * reading->thread_times.items[stay->thread] &&
           stay->time >= most && stay->time >= stay->waits * MIN(most, LONG_WAIT);
}

static bool may_be_of_crowd(const struct reading *reading, const struct stay *stay)
{
    return stay->idleness >= IDLE_IF_CROWD && (stay->reason == REASON_SLEEP || stay->waits <= 1) &&
           stay->time >= MOSTLY * reading->thread_times.items[stay->thread] &&
           stay->time >= LASTING * (double)reading->profile->duration_nanos;
}

// An off-CPU profile lacks the time that a thread ran, so the share is also of the clock's.
static bool is_mostly_there(const struct reading *reading, const struct stay *stay)
{
    return stay->time >= MOSTLY * reading->thread_times.items[stay->thread] &&
           stay->time >= MOSTLY * MOSTLY * (double)reading->profile->duration_nanos;
}

static void judge_stays(struct reading *reading)
{
    AUTO_FREE struct place *places = xcalloc(intern_count(&reading->place_ids), sizeof(*places));
    AUTO_FREE double *quiet_times = xcalloc(reading->process_times.count, sizeof(*quiet_times));
    double duration = (double)reading->profile->duration_nanos;
    VEC_FOREACH (stay, &reading->stays) {
        struct place *place = &places[stay->place];
        bool still = is_still(reading, stay);
        place->still_time += still ? stay->time : 0;
        place->crowd_time += may_be_of_crowd(reading, stay) ? stay->time : 0;
        // What holds for one of a pool holds for its busier peers.
        place->is_idle |= stay->idleness == IDLE_ALWAYS ||
                          (stay->idleness == IDLE_IF_SHALLOW && is_mostly_there(reading, stay));
        if (stay->idleness == IDLE_ALWAYS || (still && stay->is_stored && !stay->waits))
            quiet_times[stay->process] += stay->time;
    }
    VEC_FOREACH (stay, &reading->stays) {
        const struct place *place = &places[stay->place];
        // Threads that all wait for one slow server are still too.
        bool is_in_pool = (stay->idleness >= IDLE_IF_STILL || (stay->is_stored && !stay->waits)) &&
                          place->still_time >= SMALLEST_POOL * MOSTLY * duration;
        // A daemon's profile is full of processes that have not stirred since an earlier one.
        bool is_dormant =
            quiet_times[stay->process] >= NEARLY_ALL * reading->process_times.items[stay->process];
        bool is_in_crowd = place->crowd_time >= SMALLEST_CROWD * LASTING * duration &&
                           may_be_of_crowd(reading, stay);
        stay->is_idle = place->is_idle || is_in_crowd ||
                        (is_still(reading, stay) && (is_in_pool || is_dormant));
    }
}

struct wait *waits_of(const struct profile *profile, struct wait_frame_cache *cache)
{
    const struct kind *kind = kind_of(profile);
    int counts = profile_choose_type(profile, kind->values[0].type, NULL);
    int times = profile_choose_type(profile, kind->values[kind->main_value].type, NULL);
    size_t count = profile_sample_count(profile);
    struct wait *waits = xcalloc(count, sizeof(*waits));
    AUTO_FREE uint32_t *stays = xcalloc(count, sizeof(*stays)); // the id + 1, or 0
    CLEANUP(reading_free) struct reading reading = {.profile = profile, .cache = cache};
    vec_reset_to_zeros(&reading.locations, profile->locations.count + 1);
    vec_reset_to_zeros(&reading.owners, intern_count(&profile->label_sets));
    for (size_t i = 0; i < count; i++) {
        const struct profile_sample *sample = profile_sample(profile, i);
        const int64_t *values = profile_values(profile, i);
        const struct owner *owner = owner_of(&reading, sample->labels);
        struct wait *wait = &waits[i];
        wait->state = owner->state;
        wait->time = times < 0 ? 0 : values[times];
        expand_stack(&reading, sample->stack);
        enum wait_idleness idleness = read_stack(&reading, owner->is_task, wait);
        // The base of a saved difference is negative.
        double time = fabs((double)wait->time);
        reading.process_times.items[owner->process] += time;
        reading.thread_times.items[owner->thread] += time;
        if (idleness == IDLE_NEVER || owner->is_in_request)
            continue;
        stays[i] = stay_of(&reading, owner, wait, idleness) + 1;
        struct stay *stay = &reading.stays.items[stays[i] - 1];
        stay->time += time;
        // Without counts, no thread can be shown to be still.
        stay->waits += counts < 0 ? time : fabs((double)values[counts]);
    }
    judge_stays(&reading);
    for (size_t i = 0; i < count; i++)
        waits[i].is_idle = stays[i] && reading.stays.items[stays[i] - 1].is_idle;
    return waits;
}

struct intern waits_find_idle(const struct profile *profile, struct wait_frame_cache *cache)
{
    struct intern idle = {0};
    AUTO_FREE struct wait *waits = waits_of(profile, cache);
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        if (waits[i].is_idle)
            intern_add_record(&idle, profile_sample(profile, i), sizeof(struct profile_sample));
    }
    return idle;
}
