#include "recorder/task_watches.h"

#include "base/clock.h"
#include "base/notices.h"
#include "base/random.h"
#include "base/text.h"
#include "recorder/process_notes.h"
#include "recorder/task_stacks.h"
#include "runtime/go/goroutines.h"

// A watch takes up to 1 MiB before its first task, and a goroutine 200 bytes.
#define MAX_WATCHES 256
#define MAX_TASKS_OF_PROCESS (256 * KIB)
#define MAX_TASKS (512 * KIB)
// A read waits for the process's memory lock, and for pages that swap or userfaultfd serve.
#define TIMEOUT (5 * SECOND)
// As for other reads of a process's memory.
#define RESOURCE_BASE (3ULL << 62)
// All polls take a twentieth of a CPU at most, after a first tenth of a second. Usual ones are
// paced to take less, so that a dear one among them leaves no gap.
#define DEBT_FACTOR 20
#define MAX_DEBT (2 * SECOND)
#define USUAL_FACTOR 25
// The threads' waking and sleeping around each poll.
#define POLL_OVERHEAD (100 * MICROSECOND)
// Most polls of a process with many tasks may find that it has not run, which costs little.
#define MIN_DEAR_PERIOD (10 * MILLISECOND)
// Pythons that have had no task yet share a hundredth of a CPU besides.
#define SEARCH_FACTOR 100
// A sample waits for no poll that is further off.
#define MAX_HOLD SECOND
// The last samples of a process have come by then.
#define MAX_NEWS_DELAY SECOND
#define MAX_NOTICES 10

enum watch_step {
    AWAITS_TURN,
    AWAITS_FILE,
    AWAITS_POLL,
    AWAITS_STACKS,
};

struct task_watch {
    struct task_watches *owner;
    struct process *process;    // held
    struct task_reader *reader; // NULL during its errand, and until Go's file is known
    bool is_go, is_known_to_lack_tasks;
    bool may_return;    // it has ended as its process moved or was left out
    uint64_t cgroup_id; // where it was chosen, if that was for its cgroup
    struct go_program program;
    size_t unwound; // of the poll's stacks
    struct task_waits waits;
    size_t slot_count;

    enum watch_step step;
    uint64_t ticket, next_poll, ended_at;
    uint64_t cost, earlier_costs[2];
    struct debt debt;

    uint64_t known_until; // it can be told which task an earlier sample is of
    uint64_t hold_ticket; // that later ones wait for, or 0
};

struct task_watches {
    struct task_watch_parts parts;
    uint64_t min_period, chance;
    struct task_store store;
    VEC(struct task_watch *) all;
    struct u64map by_pid; // of those that have not ended
    size_t busy_count, slot_count;
    uint64_t next_due, settled_at, stopped_at;
    struct task_counts counts;
    struct u64map noticed_files;
    bool chooses_cgroups, said_full;
};

struct task_watches *task_watches_new(const struct recorder_settings *settings,
                                      const struct task_watch_parts *parts)
{
    struct task_watches *watches = NEW(struct task_watches);
    *watches = (struct task_watches){.parts = *parts,
                                     .min_period = SECOND / MAX(settings->frequency, 1),
                                     .chance = random_u64(),
                                     .next_due = UINT64_MAX};
    watches->chooses_cgroups = settings->cgroups.count || settings->excluded_cgroups.count;
    task_store_init(&watches->store);
    return watches;
}

static void free_watch(struct task_watch *watch)
{
    struct process_notes *notes = process_notes_of(watch->process);
    if (notes->tasks == watch)
        notes->tasks = NULL;
    watch->owner->slot_count -= watch->slot_count;
    task_reader_free(watch->reader);
    task_waits_free(&watch->waits);
    process_labels_unref(watch->waits.thread.labels);
    go_program_forget(&watch->program);
    process_unref(watch->process);
    free(watch);
}

void task_watches_free(struct task_watches *watches)
{
    VEC_FOREACH (watch, &watches->all)
        free_watch(*watch);
    vec_free(&watches->all);
    u64map_free(&watches->by_pid);
    u64map_free(&watches->noticed_files);
    task_store_free(&watches->store);
    free(watches);
}

static void release_samples(struct task_watch *watch)
{
    if (watch->hold_ticket)
        parking_announce(watch->owner->parts.tracker->parking, watch->hold_ticket);
    watch->hold_ticket = 0;
}

static void end_watch(struct task_watch *watch, uint64_t time)
{
    struct task_watches *watches = watch->owner;
    if (watch->ended_at)
        return;
    u64map_remove(&watches->by_pid, watch->process->pid);
    watch->ended_at = MAX(time, 1);
    task_waits_end(&watch->waits, MIN(time, watches->stopped_at ?: UINT64_MAX));
    release_samples(watch);
    watches->next_due = 0;
}

// ---- One poll ----

static uint64_t study_file(struct task_watch *watch)
{
    const struct task_watch_parts *parts = &watch->owner->parts;
    return go_program_study(&watch->program, watch->process, parts->files, parts->rules,
                            watch->next_poll);
}

static struct task_reader *new_go_reader(struct task_watch *watch)
{
    struct mapping *code = watch->waits.code = watch->program.code;
    struct u64map *noticed = &watch->owner->noticed_files;
    if (!code || !code->object)
        return NULL;
    struct go_process process = {.layout = code->object->facts.go_heap,
                                 .code_start = code->start,
                                 .code_size = code->end - code->start,
                                 .code_offset = code->offset};
    if (process.layout.goroutines && process.layout.goroutine_count)
        return goroutine_reader_new(watch->process->pid, &process);
    if (process.layout.version && noticed->count < MAX_NOTICES &&
        !u64map_put(noticed, code->backing->key, watch->owner))
        notice_say(
            "%s was built by a Go whose goroutines profd cannot find, so it shows only threads",
            code->backing->path);
    return NULL;
}

static void take_reader(void *watch, void *reader)
{
    ((struct task_watch *)watch)->reader = reader;
}

static uint64_t start_poll(struct task_watch *watch)
{
    const struct task_watches *watches = watch->owner;
    const struct process *process = watch->process;
    watch->step = AWAITS_POLL;
    watch->reader->cgroup_id = watch->cgroup_id;
    watch->reader->max_tasks = MIN(
        watch->slot_count + MAX_TASKS - MIN(watches->slot_count, MAX_TASKS), MAX_TASKS_OF_PROCESS);
    return errand_start(watches->parts.tracker->errands,
                        &(struct errand){.run = task_reader_poll,
                                         .discard = task_reader_free,
                                         .data = TAKE_PTR(watch->reader),
                                         .done = take_reader,
                                         .context = watch,
                                         .resource = RESOURCE_BASE + process->pid,
                                         .account = process->cgroup_id,
                                         .timeout = TIMEOUT});
}

// Returns whether the poll is of use.
static bool judge_poll(struct task_watch *watch)
{
    struct task_watches *watches = watch->owner;
    const struct task_poll *poll = watch->reader ? &watch->reader->poll : NULL;
    if (!poll || poll->outcome == POLL_GONE || poll->outcome == POLL_MOVED) {
        uint64_t last = watch->waits.poll_ended;
        watch->may_return = poll && poll->outcome == POLL_MOVED;
        watches->counts.left_out += poll ? 0 : watch->slot_count;
        end_watch(watch, poll ? (last ?: poll->began) / 2 + poll->began / 2 : last ?: watch->next_poll);
        return false;
    }
    watches->counts.seen += poll->seen;
    watches->counts.torn += poll->torn;
    watches->counts.left_out += poll->left_out;
    watches->slot_count += watch->reader->slot_count - watch->slot_count;
    watch->slot_count = watch->reader->slot_count;
    watch->cost += poll->cpu_time;
    watch->is_known_to_lack_tasks = poll->outcome == POLL_NOT_YET;
    watch->unwound = 0;
    if (poll->has_new_keys)
        u64map_free(&watch->waits.stacks);
    return true;
}

static uint64_t learn_stacks(struct task_watch *watch)
{
    if (watch->reader->poll.outcome != POLL_DONE)
        return 0;
    if (!watch->is_go) {
        task_stacks_of_asyncio(&watch->waits, watch->reader);
        return 0;
    }
    if (!goroutine_reader_stacks(watch->reader)->list.count)
        return 0;
    struct goroutine_unwinding unwinding = {
        .program = &watch->program, .rules = watch->owner->parts.rules, .done = watch->unwound};
    uint64_t ticket = study_file(watch);
    unwinding.place = go_program_place(&watch->program, watch->process);
    ticket = ticket ?: task_stacks_of_goroutines(&watch->waits, watch->reader, &unwinding);
    watch->unwound = unwinding.done;
    return ticket;
}

static void apply_poll(struct task_watch *watch)
{
    const struct process *process = watch->process;
    const struct task_watch *parent = process->was_forked && !watch->waits.poll_began
                                          ? u64map_get(&watch->owner->by_pid, process->parent)
                                          : NULL;
    task_waits_apply(&watch->waits, &watch->reader->poll, parent ? &parent->waits : NULL);
}

// Returns the ticket to wait for, or 0 at the end of the poll.
static uint64_t advance(struct task_watch *watch)
{
    if (watch->ended_at || watch->owner->stopped_at)
        return 0;
    if (watch->step == AWAITS_FILE) {
        uint64_t ticket = watch->reader ? 0 : study_file(watch);
        if (ticket)
            return ticket;
        if (watch->reader || (watch->reader = new_go_reader(watch)))
            return start_poll(watch);
        process_notes_of(watch->process)->is_not_go = true;
        end_watch(watch, 0);
        return 0;
    }
    if (watch->step == AWAITS_POLL && !judge_poll(watch))
        return 0;
    watch->step = AWAITS_STACKS;
    uint64_t before = clock_thread_cpu(), ticket = learn_stacks(watch);
    if (!ticket)
        apply_poll(watch);
    watch->cost += clock_thread_cpu() - before;
    return ticket;
}

static void plan_next_poll(struct task_watch *watch, uint64_t now)
{
    struct task_watches *watches = watch->owner;
    bool is_searching = !watch->slot_count;
    uint64_t cost = watch->cost + POLL_OVERHEAD, sharers = 0;
    VEC_FOREACH (other, &watches->all)
        sharers += !(*other)->ended_at && !(*other)->slot_count == is_searching;
    uint64_t factor = is_searching ? SEARCH_FACTOR : USUAL_FACTOR;
    uint64_t usual_cost = MIN(cost, MIN(watch->earlier_costs[0], watch->earlier_costs[1]));
    uint64_t period = MAX(usual_cost * factor * sharers, watches->min_period);
    if (watch->reader && watch->reader->is_dear)
        period = MAX(period, MIN_DEAR_PERIOD);
    // A fixed period could keep step with the program's own.
    watches->chance = mix(watches->chance, now);
    period = period * 3 / 4 + watches->chance % (period / 2 + 1);
    debt_add(&watch->debt, cost * DEBT_FACTOR * sharers, now);
    watch->next_poll = MAX(now + period, watch->debt.paid_at - MIN(watch->debt.paid_at, MAX_DEBT));
    watch->earlier_costs[1] = watch->earlier_costs[0];
    watch->earlier_costs[0] = cost;
    watch->cost = 0;
}

static bool is_over(const struct task_watch *watch, uint64_t now)
{
    return watch->ended_at && watch->step == AWAITS_TURN &&
           (!watch->waits.poll_began ||
            (now > watch->ended_at + MAX_NEWS_DELAY &&
             !parking_lane_of(watch->owner->parts.tracker->parking, watch->process)));
}

static void attend(struct task_watch *watch, uint64_t now)
{
    struct task_watches *watches = watch->owner;
    if (!watch->ended_at && !watches->stopped_at && watch->step == AWAITS_TURN &&
        now >= watch->next_poll) {
        watch->step = AWAITS_FILE;
        watch->next_poll = now;
        watches->busy_count++;
    }
    if (watch->step != AWAITS_TURN && !watch->ticket && !(watch->ticket = advance(watch))) {
        watch->step = AWAITS_TURN;
        watches->busy_count--;
        plan_next_poll(watch, now);
    }
}

uint64_t task_watches_attend(struct task_watches *watches)
{
    uint64_t now = watches->all.count ? clock_monotonic() : 0;
    if (!watches->all.count || now < watches->next_due)
        return watches->next_due;
    VEC_FOREACH (watch, &watches->all)
        attend(*watch, now);
    watches->next_due = UINT64_MAX;
    size_t kept = 0;
    VEC_FOREACH (each, &watches->all) {
        struct task_watch *watch = *each;
        if (is_over(watch, now)) {
            free_watch(watch);
            continue;
        }
        if (watch->step == AWAITS_TURN && !watches->stopped_at)
            watches->next_due =
                MIN(watches->next_due, watch->ended_at ? now + MAX_NEWS_DELAY : watch->next_poll);
        watches->all.items[kept++] = watch;
    }
    watches->all.count = kept;
    return watches->next_due;
}

void task_watches_announce(struct task_watches *watches, uint64_t ticket)
{
    for (size_t i = 0; watches->busy_count && i < watches->all.count; i++) {
        if (watches->all.items[i]->ticket == ticket)
            watches->all.items[i]->ticket = watches->next_due = 0;
    }
}

void task_watches_note(struct task_watches *watches, const struct change *change)
{
    struct task_watch *watch = change->kind == CHANGE_EXIT || change->kind == CHANGE_EXEC
                                   ? u64map_get(&watches->by_pid, change->pid)
                                   : NULL;
    if (watch)
        end_watch(watch, change->time);
}

void task_watches_stop(struct task_watches *watches, uint64_t time)
{
    watches->stopped_at = time;
    VEC_FOREACH (watch, &watches->all)
        release_samples(*watch);
}

void task_watches_reckon(struct task_watches *watches)
{
    for (size_t i = 0; watches->stopped_at && i < watches->all.count; i++)
        end_watch(watches->all.items[i], watches->stopped_at);
}

struct task_counts task_watches_counts(const struct task_watches *watches)
{
    return watches->counts;
}

// ---- The samples of threads ----

static bool runs_program(const struct unwound_sample *unwound)
{
    for (size_t i = unwound->stack->depth; i-- > 0;) {
        if (unwound->stack->frames[i].mapping->backing == unwound->process->exe)
            return true;
    }
    return false;
}

static struct task_watch *begin_watch(struct task_watches *watches,
                                      const struct unwound_sample *unwound)
{
    struct process *process = unwound->process;
    struct process_notes *notes = process_notes_of(process);
    const struct sample_record *record = unwound->sample->record;
    if (watches->stopped_at || process->replaced_at || process->leader_has_exited ||
        record->flags & SAMPLE_COMPAT)
        return NULL;
    if (watches->all.count == MAX_WATCHES) {
        bool may_have_tasks = record->goroutine || unwound->edits->list.count;
        if (may_have_tasks && !watches->said_full)
            notice_say("goroutines and asyncio tasks are shown for only %d processes at a time",
                       MAX_WATCHES);
        watches->said_full |= may_have_tasks;
        return NULL;
    }
    struct task_reader *reader = runtimes_new_task_reader(notes->runtimes);
    if (!reader && (notes->is_not_go || !runs_program(unwound)))
        return NULL;
    struct task_watch *earlier = u64map_get(&watches->by_pid, process->pid);
    if (earlier)
        end_watch(earlier, record->time);
    struct task_watch *watch = notes->tasks = NEW(struct task_watch);
    *watch = (struct task_watch){.owner = watches,
                                 .process = process_ref(process),
                                 .reader = reader,
                                 .is_go = !reader,
                                 .waits = {.store = &watches->store,
                                           .tally = watches->parts.tally,
                                           .thread = {.pid = process->pid},
                                           .met_at = record->time}};
    watch->cgroup_id = watches->chooses_cgroups ? record->cgroup_id : 0;
    u64map_put(&watches->by_pid, process->pid, watch);
    vec_push(&watches->all, watch);
    watches->next_due = 0;
    return watch;
}

static void copy_labels(struct task_watch *watch, const struct sample_record *record)
{
    struct batch_thread *thread = &watch->waits.thread;
    struct process_labels *labels = process_labels_ref(process_notes_of(watch->process)->labels);
    process_labels_unref(thread->labels);
    thread->labels = labels;
    memset(thread->comm, 0, sizeof(thread->comm));
    text_copy(thread->comm, sizeof(thread->comm), record->comm);
}

uint64_t task_watches_meet(struct task_watches *watches, const struct unwound_sample *unwound)
{
    const struct sample_record *record = unwound->sample->record;
    struct task_watch *watch = process_notes_of(unwound->process)->tasks;
    if (!watch || (watch->may_return && record->time > watch->ended_at))
        watch = begin_watch(watches, unwound);
    if (!watch)
        return 0;
    copy_labels(watch, record);
    bool may_be_of_task = watch->is_go ? record->goroutine : unwound->edits->list.count;
    if (!may_be_of_task || watch->is_known_to_lack_tasks || watch->ended_at ||
        watches->stopped_at || record->time <= watch->known_until ||
        watch->next_poll > record->time + MAX_HOLD)
        return 0;
    watch->hold_ticket = watch->hold_ticket ?: inbox_ticket(watches->parts.inbox);
    return watch->hold_ticket;
}

void task_watches_leave_out(struct process *process, uint64_t time)
{
    struct task_watch *watch = process_notes_of(process)->tasks;
    if (!watch || watch->ended_at)
        return;
    watch->may_return = true;
    end_watch(watch, time);
}

void task_watches_settle(struct task_watches *watches, uint64_t time)
{
    watches->settled_at = time;
    VEC_FOREACH (each, &watches->all) {
        struct task_watch *watch = *each;
        if (watch->waits.poll_ended <= time && watch->waits.poll_began > watch->known_until) {
            watch->known_until = watch->waits.poll_began;
            release_samples(watch);
        }
    }
}

void task_watches_identify(const struct task_watches *watches, const struct unwound_sample *unwound,
                           uint64_t still_until, struct stack_edits *edits)
{
    const struct task_watch *watch = process_notes_of(unwound->process)->tasks;
    const struct sample_record *record = unwound->sample->record;
    if (!watch || !watch->slot_count)
        return;
    uint64_t last = MAX(record->time, MIN(still_until, watches->settled_at));
    const struct tenure *tenure = NULL;
    size_t index = watch->is_go ? 0 : edits->list.count;
    if (watch->is_go && record->goroutine)
        tenure = task_waits_identify(&watch->waits, record->goroutine, record->time, last);
    while (!tenure && index > 0) {
        uint64_t address = edits->list.items[--index].address;
        tenure = address ? task_waits_identify(&watch->waits, address, record->time, last) : NULL;
    }
    if (!tenure)
        return;
    own_labels_add(&edits->labels, PROFILE_TASK_LABEL,
                   task_store_name(&watches->store, tenure->name));
    if (tenure->awaiters != NO_TASK_STACK)
        task_store_put_under(&watches->store, tenure->awaiters, edits, index);
}
