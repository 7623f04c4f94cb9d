#include "recorder/tracker.h"

#include "base/clock.h"
#include "base/log.h"

#define RETRY_DELAY (100 * MILLISECOND)
#define REREAD_DELAY (5 * SECOND)

void tracker_apply(struct tracker *tracker, const struct change *change)
{
    struct maps_entry entry = {.start = change->start,
                               .end = change->end,
                               .offset = change->offset,
                               .inode = change->inode,
                               .device = change->device,
                               .path = change->path};
    switch (change->kind) {
    case CHANGE_MAP:
        process_table_map(tracker->processes, change->pid, &entry, change->time);
        break;
    case CHANGE_EXEC:
        process_table_exec(tracker->processes, change->pid);
        break;
    case CHANGE_FORK:
        process_table_fork(tracker->processes, change->pid, change->parent, change->time);
        break;
    case CHANGE_EXIT:
        process_table_exit(tracker->processes, change->pid);
        break;
    case CHANGE_LOST:
        process_table_distrust(tracker->processes);
        break;
    case CHANGE_KERNEL_CODE:
        break;
    }
}

// Empties the entries that overlap a range. Their starts stay in order.
static void strike_out(struct snapshot *snapshot, uint64_t start, uint64_t end)
{
    struct maps_entry *entries = snapshot->mappings.items;
    size_t before = COUNT_LEADING(i, snapshot->mappings.count, entries[i].start < end);
    for (; before > 0 && (entries[before - 1].end > start || entries[before - 1].start >= start);
         before--)
        entries[before - 1].end = entries[before - 1].start;
}

// /proc shows the present, and a sample is from a moment before it.
static void undo_later_change(void *context, const struct change *change)
{
    struct snapshot *snapshot = context;
    if (change->kind == CHANGE_MAP)
        strike_out(snapshot, change->start, change->end);
    else if (change->kind == CHANGE_EXEC || change->kind == CHANGE_FORK)
        snapshot->error = -ESRCH;
}

// A snapshot of `pid` that holds for the process that was sampled, or NULL.
static struct snapshot *read_as_of_sample(struct tracker *tracker, const struct process *sampled,
                                          pid_t pid, pid_t thread)
{
    CLEANUP(snapshot_freep)
    struct snapshot *snapshot = snapshot_take(tracker->errands, thread, tracker->source);
    if (!snapshot)
        return NULL;
    if (snapshot->error == -EACCES)
        log_once(&tracker->said_denial,
                 "cannot read the mappings of process %d, so its stacks are cut (run as root, or "
                 "grant CAP_SYS_PTRACE)",
                 pid);
    sampler_peek(tracker->sampler, pid, undo_later_change, snapshot);
    bool holds = !snapshot->error && snapshot->mappings.count &&
                 snapshot->start_stack == sampled->start_stack;
    return holds ? TAKE_PTR(snapshot) : NULL;
}

// A child that was gone at once had its parent's mappings, but for those made since.
static struct snapshot *read_parent(struct tracker *tracker, const struct process *child)
{
    struct snapshot *snapshot = read_as_of_sample(tracker, child, child->parent, child->parent);
    const struct process *parent = process_table_find(tracker->processes, child->parent);
    size_t count;
    const struct mapping *mappings = address_space_mappings(parent ? parent->space : NULL, &count);
    for (size_t i = 0; snapshot && i < count; i++) {
        if (mappings[i].mapped_at > child->forked_at)
            strike_out(snapshot, mappings[i].start, mappings[i].end);
    }
    // The child's own mappings are known, and take precedence.
    mappings = address_space_mappings(child->space, &count);
    for (size_t i = 0; snapshot && i < count; i++)
        strike_out(snapshot, mappings[i].start, mappings[i].end);
    return snapshot;
}

static bool read_mappings(struct tracker *tracker, struct process *process, uint64_t time)
{
    if (time < process->next_reading)
        return false;
    CLEANUP(snapshot_freep)
    struct snapshot *snapshot = read_as_of_sample(tracker, process, process->pid, process->thread);
    if (snapshot && !process->parent)
        process->parent = snapshot->parent;
    if (!snapshot && process->forked_at && !process->is_complete)
        snapshot = read_parent(tracker, process);
    process->next_reading = time + (process->is_complete ? REREAD_DELAY : RETRY_DELAY);
    if (snapshot)
        process_table_adopt(tracker->processes, process, snapshot);
    return snapshot;
}

struct process *tracker_process_of(struct tracker *tracker, const struct sample_record *record)
{
    struct process *process = process_table_get(tracker->processes, record->pid);
    if (!(record->flags & SAMPLE_HAS_USER))
        return process;
    if (process->start_stack && process->start_stack != record->start_stack)
        process_table_reset(tracker->processes, process);
    process->start_stack = record->start_stack;
    process->thread = record->tid;
    process->mount_namespace = record->mount_namespace;
    if (!process->is_complete)
        read_mappings(tracker, process, record->time);
    return process;
}

bool tracker_reread(struct tracker *tracker, struct process *process, uint64_t time)
{
    return process->is_complete && read_mappings(tracker, process, time);
}
