#include "recorder/tracker.h"

#include "base/clock.h"
#include "base/log.h"

#define RETRY_DELAY (100 * MILLISECOND)
#define REREAD_DELAY (5 * SECOND)
// A sample this soon after the hint of a move may be from before the move itself.
#define MOVE_TIME (200 * MICROSECOND)
// A process that keeps covering its files is read once a second, after these first times.
#define MOVE_READING_DEBT SECOND
#define MAX_MOVE_READING_DEBT (16 * MOVE_READING_DEBT)
// Users can start processes without end. After a first six seconds, the searches for one cgroup's
// moved code may take a hundredth of a CPU.
#define SEARCH_DEBT_FACTOR 100
#define MAX_SEARCH_DEBT (6 * SECOND * SEARCH_DEBT_FACTOR)
// Of one reading, in all the states of a process that its parked samples hold.
#define MAX_ADOPTED_MAPPINGS (128 * KIB)

struct reading {
    struct tracker *tracker;
    struct process *process; // held
    struct process *subject; // held; it, or its parent
    uint64_t time;           // of the sample that it is for
};

static struct maps_entry entry_of(const struct change *change)
{
    return (struct maps_entry){.start = change->start,
                               .end = change->end,
                               .offset = change->offset,
                               .inode = change->inode,
                               .device = change->device,
                               .path = change->path};
}

void tracker_end(struct tracker *tracker)
{
    ledger_free(&tracker->searches);
}

void tracker_apply(struct tracker *tracker, const struct change *change)
{
    struct maps_entry entry = entry_of(change);
    switch (change->kind) {
    case CHANGE_MAP:
        process_table_map(tracker->processes, change->pid, &entry, change->time);
        break;
    case CHANGE_EXEC:
        process_table_exec(tracker->processes, change->pid, change->time);
        break;
    case CHANGE_FORK:
        process_table_fork(tracker->processes, change->pid, change->parent, change->time);
        break;
    case CHANGE_EXIT:
        process_table_exit(tracker->processes, change->pid);
        break;
    case CHANGE_LOST:
        if (change->lost_until)
            process_table_note_loss(tracker->processes, change->time, change->lost_until);
        else
            process_table_distrust(tracker->processes, change->time);
        break;
    case CHANGE_KERNEL_CODE:
        break;
    }
}

// Empties the entries that overlap a range which changed at `time`. Their starts stay in order.
static void strike_out(struct snapshot *snapshot, uint64_t start, uint64_t end, uint64_t time,
                       enum backing_kind kind)
{
    // Moved code was its file's all through the move.
    bool is_step_of_move = kind == BACKING_ANONYMOUS && time < snapshot->restored_at;
    struct maps_entry *entries = snapshot->mappings.items;
    size_t before = COUNT_LEADING(i, snapshot->mappings.count, entries[i].start < end);
    for (; before > 0 && (entries[before - 1].end > start || entries[before - 1].start >= start);
         before--) {
        if (!is_step_of_move || !entries[before - 1].is_moved)
            entries[before - 1].end = entries[before - 1].start;
    }
}

static void strike_out_since(struct snapshot *snapshot, const struct address_space *space,
                             uint64_t time)
{
    size_t count;
    const struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = 0; i < count; i++) {
        if (mappings[i].mapped_at > time)
            strike_out(snapshot, mappings[i].start, mappings[i].end, mappings[i].mapped_at,
                       mappings[i].backing->kind);
    }
}

static void undo_later_change(void *context, const struct change *change)
{
    struct snapshot *snapshot = context;
    struct maps_entry entry = entry_of(change);
    if (change->kind == CHANGE_MAP)
        strike_out(snapshot, change->start, change->end, change->time, backing_kind_of(&entry));
    else if ((change->kind == CHANGE_EXEC || change->kind == CHANGE_FORK) &&
             change->time <= snapshot->finished_at)
        snapshot->error = -ESRCH;
}

// /proc shows the present, and the sample is from before. Returns whether what is left holds for
// it.
static bool turn_back(const struct reading *reading, struct snapshot *snapshot)
{
    struct tracker *tracker = reading->tracker;
    const struct process *process = reading->process, *subject = reading->subject;
    if (snapshot->error == -EACCES)
        log_once(&tracker->said_denial,
                 "cannot read the mappings of process %d, so its stacks are cut (run as root, or "
                 "grant CAP_SYS_PTRACE)",
                 subject->pid);
    if (!subject->replaced_at)
        tracker->stream->peek(tracker->stream->context, subject->pid, undo_later_change, snapshot);
    if (snapshot->error || !snapshot->mappings.count ||
        snapshot->start_stack != process->start_stack ||
        (subject->replaced_at && subject->replaced_at <= snapshot->finished_at) ||
        MAX(subject->forgotten_at, process->forgotten_at) > reading->time ||
        process_table_lost_between(tracker->processes, reading->time, snapshot->finished_at))
        return false;
    if (subject == process) {
        strike_out_since(snapshot, process->space, reading->time);
    } else {
        strike_out_since(snapshot, subject->space, process->began_at);
        // The child's own mappings are known, and take precedence.
        strike_out_since(snapshot, process->space, 0);
    }
    return true;
}

static void adopt(struct tracker *tracker, struct process *process, const struct snapshot *snapshot)
{
    struct address_space *present = address_space_share(process->space);
    process_table_adopt(tracker->processes, process, snapshot);
    // Runs of samples share a space, before and after.
    struct address_space *before = address_space_share(present);
    struct address_space *after = address_space_share(process->space);
    struct lane *lane = parking_lane_of(tracker->parking, process);
    size_t adopted = 0;
    for (struct parked *parked = lane ? lane->first : NULL; parked; parked = parked->next) {
        if (parked->space != before) {
            bool is_present = parked->space == present;
            if (!is_present && (adopted += snapshot->mappings.count) > MAX_ADOPTED_MAPPINGS)
                continue;
            address_space_unref(before);
            address_space_unref(after);
            before = address_space_share(parked->space);
            after = address_space_share(is_present ? process->space : before);
            if (!is_present)
                process_table_adopt_into(tracker->processes, &after, snapshot);
        }
        parking_set_space(tracker->parking, lane, parked, address_space_share(after));
        parked->lacks_mappings = false;
    }
    address_space_unref(present);
    address_space_unref(before);
    address_space_unref(after);
}

static void take_snapshot(void *context, void *data);

static void start_reading(struct tracker *tracker, struct process *process, struct process *subject,
                          uint64_t time)
{
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){.tracker = tracker,
                                .process = process_ref(process),
                                .subject = process_ref(subject),
                                .time = time};
    struct errand errand =
        snapshot_errand(subject == process ? process->thread : subject->pid, tracker->source);
    struct snapshot *snapshot = errand.data;
    snapshot->skips_search =
        ledger_exceeds(&tracker->searches, process->cgroup_id, MAX_SEARCH_DEBT, clock_monotonic());
    errand.done = take_snapshot;
    errand.context = reading;
    errand.account = process->cgroup_id;
    process->read_for = time;
    process->reading = errand_start(tracker->errands, &errand);
}

// A child that was gone at once had its parent's mappings, but for those made since.
static void read_parent(struct tracker *tracker, struct process *child, uint64_t time)
{
    // Once it has been forgotten, what it has mapped by itself is not known.
    if (!child->was_forked || child->is_complete || child->forgotten_at || !child->parent)
        return;
    struct process *parent = process_table_get(tracker->processes, child->parent);
    if (parent->began_at < child->began_at && parent != child)
        start_reading(tracker, child, parent, time);
}

static void take_snapshot(void *context, void *data)
{
    AUTO_FREE struct reading *reading = context;
    CLEANUP(snapshot_freep) struct snapshot *snapshot = data;
    struct process *process = reading->process;
    bool is_own = reading->subject == process;
    process->reading = 0;
    if (snapshot && snapshot->search_cost)
        ledger_add(&reading->tracker->searches, process->cgroup_id,
                   snapshot->search_cost * SEARCH_DEBT_FACTOR, clock_monotonic());
    if (snapshot && turn_back(reading, snapshot)) {
        if (is_own && !process->parent)
            process->parent = snapshot->parent;
        adopt(reading->tracker, process, snapshot);
    } else if (is_own) {
        read_parent(reading->tracker, process, reading->time);
    }
    process_unref(reading->subject);
    process_unref(process);
}

uint64_t tracker_read(struct tracker *tracker, struct process *process, uint64_t time)
{
    if (!process->reading && time >= MAX(process->next_reading, process->forgotten_at)) {
        process->next_reading = time + (process->is_complete ? REREAD_DELAY : RETRY_DELAY);
        start_reading(tracker, process, process, time);
    }
    return process->reading;
}

uint64_t tracker_follow_move(struct tracker *tracker, struct process *process, uint64_t moved_at,
                             uint64_t time)
{
    if (!moved_at)
        return 0;
    if (!process->reading && moved_at + MOVE_TIME > process->read_for && time > process->read_for &&
        time >= process->forgotten_at &&
        !debt_exceeds(&process->rereading, MAX_MOVE_READING_DEBT, time)) {
        debt_add(&process->rereading, MOVE_READING_DEBT, time);
        start_reading(tracker, process, process, time);
    }
    return process->reading;
}

struct process *tracker_process_of(struct tracker *tracker, const struct sample_record *record)
{
    struct process *process = process_table_get(tracker->processes, record->pid);
    if (!(record->flags & SAMPLE_HAS_USER))
        return process;
    if (process->start_stack && process->start_stack != record->start_stack)
        process = process_table_replace(tracker->processes, record->pid, record->time);
    process_check(process, record->mapping_generation, record->time);
    process->start_stack = record->start_stack;
    process->thread = record->tid;
    process->mount_namespace = record->mount_namespace;
    process->cgroup_id = record->cgroup_id;
    return process;
}

static void follow_mapping(void *context, const struct change *change)
{
    struct mapping *mapping = context;
    if (change->kind != CHANGE_MAP || change->end <= mapping->start ||
        change->start >= mapping->end)
        return;
    struct maps_entry entry = entry_of(change);
    if (mapping_grows_into(mapping, &entry))
        mapping->end = entry.end;
    else
        mapping->began_at = change->time;
}

uint64_t tracker_remapped_at(const struct tracker *tracker, const struct process *process,
                             const struct mapping *mapping, uint64_t address, uint64_t time)
{
    const struct mapping *known = address_space_find(process->space, address);
    if (!mapping || !known || process_table_lost_between(tracker->processes, time, UINT64_MAX))
        return clock_monotonic();
    struct mapping latest = *known;
    tracker->stream->peek(tracker->stream->context, process->pid, follow_mapping, &latest);
    return latest.began_at == mapping->began_at ? 0 : latest.began_at;
}
