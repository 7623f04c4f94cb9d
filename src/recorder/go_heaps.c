#include "recorder/go_heaps.h"

#include "base/clock.h"
#include "base/notices.h"
#include "base/text.h"
#include "base/units.h"
#include "recorder/go_advice.h"
#include "recorder/go_program.h"
#include "recorder/go_stacks.h"
#include "recorder/process_notes.h"

// Of one process. The daemon names and stores each of them in every interval.
#define MAX_STACKS 32768
#define CONTINUOUS_MAX_STACKS 1024
// For the readings of all processes. Past half of it they get few stacks, and past all of it none.
#define MAX_MEMORY (256 * MIB)
#define CONTINUOUS_MEMORY_PER_SCALE (16 * MIB)
#define FEW_STACKS 64
// A read waits for the process's memory lock, and for pages that swap or userfaultfd serve.
#define TIMEOUT SECOND
// As for other reads of a process's memory.
#define RESOURCE_BASE (3ULL << 62)
// A recording reads a process each time that it has grown a hundredth older, within these bounds.
// All those readings take about a twentieth of a CPU at most.
#define AGE_FRACTION 100
#define MIN_PERIOD (10 * MILLISECOND)
#define MAX_PERIOD SECOND
#define COST_FACTOR 20
// After a first second, the daemon's readings for one cgroup take a 500th of a CPU.
#define DEBT_FACTOR 500
#define MAX_DEBT (DEBT_FACTOR * SECOND)
// The end of a target is heard of by then.
#define MAX_NEWS_DELAY SECOND
#define MAX_NOTICES 10
#define MAX_AGES_SAID 3

enum reading_step {
    AWAITS_NOTHING,
    AWAITS_FILE,
    AWAITS_MEMORY,
    AWAITS_FRAMES
};

struct go_heap {
    struct go_heaps *owner;
    struct process *process; // held
    struct batch_thread thread;
    struct go_program program;
    bool is_left_alone; // it is no Go program, or not one that can be read

    enum reading_step step;
    uint64_t ticket;
    bool is_overtaken; // the reading under way counts from an older baseline
    bool has_exited;
    uint64_t wanted_at; // by a survey that has not had its reading, or 0
    uint64_t first_met_at, met_at, began_at, next_reading, ended_at;
    uint64_t cost; // of its last reading

    bool has_baseline;
    go_counts baseline; // what earlier profiles have had as new
    enum go_outcome outcome;
    struct go_reading *latest, *fresh; // the second is not tidy yet; either may be NULL
    struct go_frame_notes notes;
    size_t memory;
};

struct go_heaps {
    struct go_heap_parts parts;
    bool is_continuous;
    size_t memory, max_memory;
    struct u64map by_pid; // of those that have not ended
    VEC(struct go_heap *) all;
    size_t busy_count;
    uint64_t next_due, last_survey;
    struct u64map targets; // that have not ended
    bool has_targets;
    uint64_t last_target_end;
    struct ledger debts;
    struct u64map noticed_files;
};

struct go_heaps *go_heaps_new(const struct recorder_settings *settings,
                              const struct go_heap_parts *parts)
{
    struct go_heaps *heaps = NEW(struct go_heaps);
    *heaps = (struct go_heaps){.parts = *parts,
                               .is_continuous = settings->continuous,
                               .max_memory = settings->continuous
                                                 ? CONTINUOUS_MEMORY_PER_SCALE *
                                                       MAX(recorder_cache_scale(settings), 1)
                                                 : MAX_MEMORY,
                               .next_due = UINT64_MAX,
                               .has_targets = settings->pid_count > 0};
    for (size_t i = 0; i < settings->pid_count; i++)
        u64map_put(&heaps->targets, settings->pids[i], heaps);
    return heaps;
}

static void settle_memory(struct go_heap *heap)
{
    heap->owner->memory -= heap->memory;
    heap->memory = go_reading_memory(heap->latest) + go_reading_memory(heap->fresh) +
                   heap->baseline.capacity * sizeof(*heap->baseline.items);
    heap->owner->memory += heap->memory;
}

static void drop_readings(struct go_heap *heap)
{
    go_reading_free(TAKE_PTR(heap->latest));
    go_reading_free(TAKE_PTR(heap->fresh));
    vec_free(&heap->baseline);
    heap->has_baseline = false;
    settle_memory(heap);
}

static void free_heap(struct go_heap *heap)
{
    drop_readings(heap);
    vec_free(&heap->notes.flags);
    go_program_forget(&heap->program);
    process_labels_unref(heap->thread.labels);
    process_unref(heap->process);
    free(heap);
}

void go_heaps_free(struct go_heaps *heaps)
{
    VEC_FOREACH (heap, &heaps->all)
        free_heap(*heap);
    vec_free(&heaps->all);
    u64map_free(&heaps->by_pid);
    u64map_free(&heaps->targets);
    u64map_free(&heaps->noticed_files);
    ledger_free(&heaps->debts);
    free(heaps);
}

// Once for each program.
static void complain(const struct go_heap *heap, const char *problem)
{
    struct u64map *noticed = &heap->owner->noticed_files;
    const struct backing *program = heap->program.code->backing;
    if (noticed->count < MAX_NOTICES && !u64map_put(noticed, program->key, heap->owner))
        notice_say("%s %s (%s works for any program)", program->path, problem,
                   heap->owner->is_continuous ? "the memory profile" : "--memory");
}

// ---- One reading ----

static bool is_readable(struct go_heap *heap)
{
    const struct object *object = heap->program.code->object;
    const struct go_heap_layout *layout = object ? &object->facts.go_heap : NULL;
    if (!layout || !layout->was_sought)
        return false;
    heap->is_left_alone = !heap->latest && (!layout->buckets || !layout->rate);
    if (heap->is_left_alone && layout->version)
        complain(heap, GO_UNREADABLE_ADVICE);
    if (heap->is_left_alone)
        go_program_forget(&heap->program);
    return !heap->is_left_alone;
}

static void take_fresh(void *heap, void *reading)
{
    ((struct go_heap *)heap)->fresh = reading;
}

static uint64_t start_reading(struct go_heap *heap)
{
    const struct go_heaps *heaps = heap->owner;
    const struct process *process = heap->process;
    size_t max_stacks = heaps->is_continuous ? CONTINUOUS_MAX_STACKS : MAX_STACKS;
    struct go_reading *reading = NEW(struct go_reading);
    *reading = (struct go_reading){.pid = process->pid,
                                   .layout = heap->program.code->object->facts.go_heap,
                                   .code_start = heap->program.code->start,
                                   .code_size = heap->program.code->end - heap->program.code->start,
                                   .code_offset = heap->program.code->offset,
                                   .max_stacks = heaps->memory > heaps->max_memory / 2 ? FEW_STACKS
                                                                                       : max_stacks,
                                   .is_baseline = !heap->has_baseline};
    vec_append(&reading->counts, heap->baseline.items, heap->baseline.count);
    return errand_start(heaps->parts.tracker->errands,
                        &(struct errand){.run = go_reading_run,
                                         .discard = go_reading_free,
                                         .data = reading,
                                         .done = take_fresh,
                                         .context = heap,
                                         .resource = RESOURCE_BASE + process->pid,
                                         .account = process->cgroup_id,
                                         .timeout = TIMEOUT});
}

static void note_if_replaced(void *is_replaced, const struct change *change)
{
    *(bool *)is_replaced |= change->kind == CHANGE_EXEC || change->kind == CHANGE_FORK;
}

// The PID may have come to stand for another program meanwhile.
static bool was_of_own_program(const struct go_heap *heap)
{
    const struct sample_stream *stream = heap->owner->parts.tracker->stream;
    bool is_replaced = heap->process->replaced_at;
    stream->peek(stream->context, heap->process->pid, note_if_replaced, &is_replaced);
    return !is_replaced;
}

// Returns whether the fresh reading is of use.
static bool judge_fresh(struct go_heap *heap)
{
    struct go_heaps *heaps = heap->owner;
    heap->cost = heap->fresh ? heap->fresh->cpu_time : TIMEOUT;
    ledger_add(&heaps->debts, heap->process->cgroup_id, heap->cost * DEBT_FACTOR, heap->began_at);
    if (!heap->fresh || heap->fresh->outcome == GO_GONE || !was_of_own_program(heap))
        return false;
    heap->outcome = heap->fresh->outcome;
    settle_memory(heap);
    bool fits = heaps->memory <= heaps->max_memory;
    if (heap->outcome == GO_READ && fits)
        return true;
    if (heap->outcome == GO_UNSOUND)
        complain(heap, "has Go heap samples that are too many or make no sense, and are left out");
    else if (!fits)
        complain(heap, "has Go heap samples that profd has no memory left for");
    // A young process may yet turn sampling on.
    if (heap->outcome != GO_UNSAMPLED || heap->latest)
        drop_readings(heap);
    return false;
}

static void take_as_baseline(struct go_heap *heap)
{
    heap->baseline.count = 0;
    vec_append(&heap->baseline, heap->latest->counts.items, heap->latest->counts.count);
    vec_free(&heap->latest->counts);
    heap->has_baseline = true;
}

static void adopt_fresh(struct go_heap *heap)
{
    go_stacks_tidy(heap->fresh, &heap->notes);
    go_reading_free(heap->latest);
    heap->latest = TAKE_PTR(heap->fresh);
    if (heap->latest->is_baseline)
        take_as_baseline(heap);
}

// Returns the ticket to wait for, or 0 at the end of the reading.
static uint64_t advance(struct go_heap *heap)
{
    if (heap->step == AWAITS_FILE) {
        const struct go_heap_parts *parts = &heap->owner->parts;
        uint64_t ticket = go_program_study(&heap->program, heap->process, parts->files,
                                           parts->rules, heap->began_at);
        if (ticket || !heap->program.code || !is_readable(heap) || heap->ended_at)
            return ticket;
        heap->step = AWAITS_MEMORY;
        return start_reading(heap);
    }
    if (heap->step == AWAITS_MEMORY && !judge_fresh(heap))
        return 0;
    heap->step = AWAITS_FRAMES;
    uint64_t before = clock_monotonic();
    struct rule_place place = go_program_place(&heap->program, heap->process);
    uint64_t ticket = go_stacks_study(heap->fresh, &heap->notes, heap->owner->parts.rules, &place);
    if (!ticket && !heap->is_overtaken)
        adopt_fresh(heap);
    heap->cost += clock_monotonic() - before;
    return ticket;
}

static void begin_reading(struct go_heap *heap, uint64_t now)
{
    struct go_heaps *heaps = heap->owner;
    heap->next_reading = UINT64_MAX;
    if (heap->is_left_alone || heap->ended_at ||
        (heaps->is_continuous &&
         ledger_exceeds(&heaps->debts, heap->process->cgroup_id, MAX_DEBT, now))) {
        heap->wanted_at = 0;
        return;
    }
    heap->began_at = now;
    heap->step = AWAITS_FILE;
    heaps->busy_count++;
}

static void end_reading(struct go_heap *heap, uint64_t now)
{
    struct go_heaps *heaps = heap->owner;
    heap->step = AWAITS_NOTHING;
    heaps->busy_count--;
    go_reading_free(TAKE_PTR(heap->fresh));
    vec_free(&heap->notes.flags);
    heap->notes.known_count = 0;
    heap->is_overtaken = false;
    settle_memory(heap);
    if (heap->ended_at || heap->wanted_at <= heap->began_at)
        heap->wanted_at = 0;
    uint64_t period = MIN(MAX((now - heap->first_met_at) / AGE_FRACTION, MIN_PERIOD), MAX_PERIOD);
    if (heap->wanted_at)
        heap->next_reading = now;
    else if (!heaps->is_continuous)
        heap->next_reading = now + MAX(period, heap->cost * COST_FACTOR * heaps->by_pid.count);
}

// ---- Into the profile ----

// What is new is added once, and what is held to each profile.
static void add_latest(struct go_heap *heap, bool with_held)
{
    struct go_reading *latest = heap->latest;
    if (heap->outcome == GO_UNSAMPLED)
        complain(heap, GO_UNSAMPLED_ADVICE);
    if (!latest)
        return;
    go_stacks_add(latest, heap->program.code, &heap->thread, with_held, heap->owner->parts.tally);
    VEC_FOREACH (stack, &latest->stacks)
        stack->values[GO_NEW_OBJECTS] = stack->values[GO_NEW_BYTES] = 0;
    latest->rest[GO_NEW_OBJECTS] = latest->rest[GO_NEW_BYTES] = 0;
    if (latest->counts.count) {
        take_as_baseline(heap);
        heap->is_overtaken = heap->step > AWAITS_FILE;
    }
    settle_memory(heap);
}

// As with the samples of other programs, a recording shows what its targets held when the last of
// them ended.
static bool may_be_shown_ended(const struct go_heap *heap, uint64_t now)
{
    const struct go_heaps *heaps = heap->owner;
    if (!heaps->has_targets || !heap->latest || !heap->has_exited)
        return false;
    uint64_t bytes = 0;
    VEC_FOREACH (stack, &heap->latest->stacks)
        bytes += stack->values[GO_HELD_BYTES];
    return holdings_ended_just_before(heap->ended_at, bytes,
                                      heaps->targets.count ? now : heaps->last_target_end);
}

static void end_heap(struct go_heap *heap, uint64_t time)
{
    u64map_remove(&heap->owner->by_pid, heap->process->pid);
    heap->ended_at = time;
    heap->wanted_at = heap->step == AWAITS_NOTHING ? 0 : time;
    heap->owner->next_due = 0;
}

static void say_age(const struct go_heap *heap)
{
    uint64_t age = heap->ended_at - MIN(heap->latest->time, heap->ended_at);
    notice_say("the Go heap of %s (process %d) is shown as it was %s before it ended",
               heap->thread.comm, heap->thread.pid, format_rough_duration(age).text);
}

// A survey's record may wait behind the process's samples, or have found the ring full.
static bool has_left(const struct go_heap *heap, struct reckoning reckoning)
{
    const struct go_heaps *heaps = heap->owner;
    return heap->met_at < (reckoning.stopped_at ? reckoning.surveyed_at : heaps->last_survey) &&
           !parking_lane_of(heaps->parts.tracker->parking, heap->process);
}

void go_heaps_reckon(struct go_heaps *heaps, struct reckoning reckoning)
{
    size_t ended_count = 0;
    VEC_FOREACH (each, &heaps->all) {
        struct go_heap *heap = *each;
        bool is_shown_ended = heap->ended_at && reckoning.stopped_at && !heaps->targets.count &&
                              may_be_shown_ended(heap, reckoning.stopped_at);
        if (!heap->ended_at && has_left(heap, reckoning))
            end_heap(heap, reckoning.surveyed_at);
        if (is_shown_ended && ended_count++ < MAX_AGES_SAID)
            say_age(heap);
        add_latest(heap, !heap->ended_at || is_shown_ended);
    }
    heaps->last_survey = reckoning.surveyed_at;
}

// ---- All heaps ----

void go_heaps_meet(struct go_heaps *heaps, struct process *process,
                   const struct sample_record *record)
{
    struct go_heap *heap = u64map_get(&heaps->by_pid, process->pid);
    if (process->replaced_at || process->leader_has_exited)
        return;
    if (heap && heap->process != process)
        end_heap(TAKE_PTR(heap), record->time);
    if (!heap) {
        heap = NEW(struct go_heap);
        *heap = (struct go_heap){.owner = heaps,
                                 .process = process_ref(process),
                                 .thread = {.pid = process->pid, .tid = process->pid},
                                 .first_met_at = record->time,
                                 .has_baseline = process->began_at > heaps->last_survey,
                                 .outcome = GO_GONE};
        u64map_put(&heaps->by_pid, process->pid, heap);
        vec_push(&heaps->all, heap);
    }
    struct process_labels *labels = process_labels_ref(process_notes_of(process)->labels);
    process_labels_unref(heap->thread.labels);
    heap->thread.labels = labels;
    memset(heap->thread.comm, 0, TASK_NAME_SIZE);
    text_copy(heap->thread.comm, TASK_NAME_SIZE, record->comm);
    memcpy(heap->thread.name, heap->thread.comm, TASK_NAME_SIZE);
    heap->met_at = heap->wanted_at = record->time;
    heap->next_reading = heaps->next_due = 0;
}

void go_heaps_note(struct go_heaps *heaps, const struct change *change)
{
    if (change->kind != CHANGE_EXIT && change->kind != CHANGE_EXEC)
        return;
    struct go_heap *heap = u64map_get(&heaps->by_pid, change->pid);
    if (heap) {
        end_heap(heap, change->time);
        heap->has_exited = change->kind == CHANGE_EXIT;
    }
    if (change->kind == CHANGE_EXIT && u64map_remove(&heaps->targets, change->pid))
        heaps->last_target_end = change->time;
}

void go_heaps_announce(struct go_heaps *heaps, uint64_t ticket)
{
    for (size_t i = 0; heaps->busy_count && i < heaps->all.count; i++) {
        if (heaps->all.items[i]->ticket == ticket)
            heaps->all.items[i]->ticket = heaps->next_due = 0;
    }
}

uint64_t go_heaps_attend(struct go_heaps *heaps)
{
    uint64_t now = clock_monotonic();
    if (now < heaps->next_due)
        return heaps->next_due;
    heaps->next_due = UINT64_MAX;
    size_t kept = 0;
    VEC_FOREACH (each, &heaps->all) {
        struct go_heap *heap = *each;
        if (heap->step == AWAITS_NOTHING && now >= heap->next_reading)
            begin_reading(heap, now);
        if (heap->step != AWAITS_NOTHING && !heap->ticket && !(heap->ticket = advance(heap)))
            end_reading(heap, now);
        bool is_idle = heap->step == AWAITS_NOTHING;
        if (is_idle && heap->ended_at && !may_be_shown_ended(heap, now - MAX_NEWS_DELAY)) {
            add_latest(heap, false);
            free_heap(heap);
            continue;
        }
        if (is_idle && !heap->ended_at)
            heaps->next_due = MIN(heaps->next_due, heap->next_reading);
        heaps->all.items[kept++] = heap;
    }
    heaps->all.count = kept;
    return heaps->next_due;
}

bool go_heaps_are_behind(const struct go_heaps *heaps, uint64_t time)
{
    VEC_FOREACH (heap, &heaps->all) {
        if ((*heap)->wanted_at && (*heap)->wanted_at < time)
            return true;
    }
    return false;
}

size_t go_heaps_count(const struct go_heaps *heaps)
{
    size_t count = 0;
    VEC_FOREACH (heap, &heaps->all)
        count += (*heap)->outcome == GO_READ;
    return count;
}
