#include "process/process.h"

#include <assert.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

// No record tells of munmap, and a child starts with all that its parent ever mapped, so a few
// small processes could fill any memory. This is room for 10,000 usual ones.
#define MAX_MAPPING_MEMORY (32 * MIB)
#define GROWTH_BETWEEN_COUNTS (4 * MIB)
#define MANY_MAPPINGS 16384
// In nanoseconds; about twenty times what the copy takes.
#define DEBT_PER_COPIED_BYTE 5
// Longer than a sample stays parked.
#define DOUBT_TIME (15 * SECOND)
// mremap leaves no record, but the making of the copy does. So a process's first mappings of
// nameless code are hints of a move, and a JIT's many later ones are not.
#define MOVE_HINTS 3

struct process_table {
    struct u64map processes;
    struct u64map backings;
    void (*free_notes)(void *notes);
    size_t growth;                // of the mappings' memory, since it was last counted
    uint64_t settled;             // during a sweep
    uint64_t lost_at, lost_until; // the last loss of changes
};

struct process_table *process_table_new(void (*free_notes)(void *notes))
{
    struct process_table *table = NEW(struct process_table);
    table->free_notes = free_notes;
    return table;
}

struct process *process_ref(struct process *process)
{
    process->references++;
    return process;
}

void process_unref(struct process *process)
{
    if (!process || --process->references)
        return;
    if (process->notes)
        process->table->free_notes(process->notes);
    address_space_unref(process->space);
    address_space_unref(process->doubted);
    backing_unref(process->exe);
    free(process);
}

void process_table_free(struct process_table *table)
{
    if (!table)
        return;
    U64MAP_FOREACH (slot, &table->processes)
        process_unref(slot->value);
    assert(!table->backings.count);
    u64map_free(&table->processes);
    u64map_free(&table->backings);
    free(table);
}

struct process *process_table_find(const struct process_table *table, pid_t pid)
{
    return u64map_get(&table->processes, pid);
}

struct process *process_table_replace(struct process_table *table, pid_t pid, uint64_t time)
{
    struct process *process = NEW(struct process);
    *process = (struct process){.pid = pid,
                                .thread = pid,
                                .began_at = time,
                                .checked_at = time,
                                .move_hints = MOVE_HINTS,
                                .table = table,
                                .references = 1};
    struct process *old = u64map_put(&table->processes, pid, process);
    if (old) {
        process->parent = old->parent;
        old->replaced_at = time;
        process_unref(old);
    }
    return process;
}

struct process *process_table_get(struct process_table *table, pid_t pid)
{
    struct process *process = process_table_find(table, pid);
    if (!process) {
        process = process_table_replace(table, pid, 0);
        // It may be a straggling sample of a process whose exit is long past.
        process->may_have_exited = true;
    }
    return process;
}

size_t process_table_count(const struct process_table *table)
{
    return table->processes.count;
}

void process_table_fork(struct process_table *table, pid_t pid, pid_t parent_pid, uint64_t time)
{
    struct process *child = process_table_replace(table, pid, time);
    child->parent = parent_pid;
    child->was_forked = true;
    const struct process *parent = process_table_find(table, parent_pid);
    if (!parent || parent == child)
        return;
    child->exe = parent->exe ? backing_ref(parent->exe) : NULL;
    // A child that is born during a loss is checked by itself.
    if (time < parent->doubted_until ||
        (parent->checked_at < table->lost_until && time >= table->lost_until))
        return;
    child->space = address_space_share(parent->space);
    child->is_complete = parent->is_complete;
    child->moves_code = parent->moves_code;
    if (parent->moves_code && (parent->moved_at > parent->read_for || parent->reading))
        child->moved_at = time;
}

void process_table_exec(struct process_table *table, pid_t pid, uint64_t time)
{
    process_table_replace(table, pid, time)->is_complete = true;
}

size_t process_table_mapping_memory(const struct process_table *table)
{
    size_t memory = 0;
    U64MAP_FOREACH (slot, &table->processes)
        memory += address_space_memory(((const struct process *)slot->value)->space);
    U64MAP_FOREACH (slot, &table->backings)
        memory += backing_memory(slot->value);
    return memory;
}

// They are read from /proc at its next sample.
static void forget_mappings(struct process *process, uint64_t time)
{
    process->forgotten_at = time;
    address_space_unref(TAKE_PTR(process->space));
    process->is_complete = false;
    process->next_reading = 0;
}

// The processes with the most mappings go first.
static void keep_within_budget(struct process_table *table, uint64_t time)
{
    if (table->growth < GROWTH_BETWEEN_COUNTS)
        return;
    table->growth = 0;
    for (size_t many = MANY_MAPPINGS;
         many && process_table_mapping_memory(table) > MAX_MAPPING_MEMORY; many /= 2) {
        U64MAP_FOREACH (slot, &table->processes) {
            struct process *process = slot->value;
            size_t count;
            address_space_mappings(process->space, &count);
            if (count >= many)
                forget_mappings(process, time);
        }
    }
}

static void add_mapping(struct process_table *table, struct address_space **space,
                        const struct maps_entry *entry, struct backing *backing, uint64_t time)
{
    size_t before = address_space_memory(*space);
    table->growth += backing->references == 1 ? backing_memory(backing) : 0;
    address_space_map(space, entry, backing, time);
    table->growth += MAX(address_space_memory(*space), before) - before;
}

static void watch_for_move(struct process *process, const struct maps_entry *entry,
                           const struct backing *backing, uint64_t time)
{
    // A file with a name, as on hugetlbfs, is suspect only in the place of the program. One library
    // often takes the place of another.
    if (!backing_is_nameless(entry)) {
        const struct mapping *old = address_space_find(process->space, entry->start);
        if (!old || old->backing != process->exe || backing == process->exe)
            return;
    }
    if (address_space_has_other_file(process->space, entry->start, entry->end, backing)) {
        process->moves_code = true;
        process->move_hints = MOVE_HINTS;
    }
    if (process->move_hints) {
        process->move_hints--;
        process->moved_at = time;
    }
}

void process_table_map(struct process_table *table, pid_t pid, const struct maps_entry *entry,
                       uint64_t time)
{
    keep_within_budget(table, time);
    struct process *process = process_table_get(table, pid);
    struct backing *backing = backing_get(&table->backings, entry);
    // After an exec the kernel maps the program first.
    if (process->is_complete && !process->exe && backing->kind == BACKING_FILE)
        process->exe = backing_ref(backing);
    watch_for_move(process, entry, backing, time);
    size_t size = address_space_size(process->space);
    if (address_space_memory(process->space) < size)
        debt_add(&process->copying, size * DEBT_PER_COPIED_BYTE, time);
    add_mapping(table, &process->space, entry, backing, time);
    backing_unref(backing);
    // A change that was missed may have come after it.
    if (time < table->lost_until)
        process->checked_at = process->generation = 0;
}

void process_table_exit(struct process_table *table, pid_t pid)
{
    struct process *process = process_table_find(table, pid);
    if (process)
        process->may_have_exited = process->leader_has_exited = true;
}

void process_table_distrust(struct process_table *table, uint64_t time)
{
    U64MAP_FOREACH (slot, &table->processes) {
        struct process *process = slot->value;
        forget_mappings(process, time);
        process->may_have_exited = true;
    }
}

void process_table_note_loss(struct process_table *table, uint64_t time, uint64_t until)
{
    table->lost_at = time;
    table->lost_until = MAX(table->lost_until, until);
    U64MAP_FOREACH (slot, &table->processes)
        ((struct process *)slot->value)->may_have_exited = true;
}

bool process_table_lost_between(const struct process_table *table, uint64_t from, uint64_t to)
{
    return table->lost_at > from && table->lost_at <= to;
}

void process_check(struct process *process, uint32_t generation, uint64_t time)
{
    uint64_t lost_until = process->table->lost_until;
    bool is_unchanged = generation && generation == process->generation;
    process->generation = generation;
    if (process->checked_at >= lost_until)
        return;
    if (is_unchanged) {
        process->checked_at = time;
        return;
    }
    if (process->is_complete) {
        address_space_unref(process->doubted);
        process->doubted = address_space_share(process->space);
        process->doubted_since = process->doubted_until;
    }
    // /proc shows how the loss ended, but not when each change was made.
    if (time < lost_until)
        process->doubted_until = lost_until;
    process->checked_at = lost_until;
    forget_mappings(process, time);
}

bool process_always_had(const struct process *process, const struct mapping *mapping,
                        uint64_t address, uint64_t time)
{
    const struct mapping *before = address_space_find(process->doubted, address);
    return before && time >= process->doubted_since && before->backing == mapping->backing &&
           (mapping->backing->kind != BACKING_FILE ||
            mapping_offset_of(before, address) == mapping_offset_of(mapping, address));
}

static bool is_known(const struct address_space *space, const struct maps_entry *entry,
                     const struct backing *backing)
{
    const struct mapping *known = address_space_find(space, entry->start);
    return known && known->backing == backing && known->start == entry->start &&
           known->end == entry->end &&
           (backing->kind != BACKING_FILE || known->offset == entry->offset);
}

void process_table_adopt_into(struct process_table *table, struct address_space **space,
                              const struct snapshot *snapshot)
{
    for (size_t i = snapshot->mappings.count; i-- > 0;) {
        const struct maps_entry *entry = &snapshot->mappings.items[i];
        struct backing *backing = backing_get(&table->backings, entry);
        if (!is_known(*space, entry, backing))
            add_mapping(table, space, entry, backing, snapshot->time);
        backing_unref(backing);
    }
}

void process_table_adopt(struct process_table *table, struct process *process,
                         const struct snapshot *snapshot)
{
    process_table_adopt_into(table, &process->space, snapshot);
    // The program that was known may have been replaced while records were lost.
    VEC_FOREACH (entry, &snapshot->mappings) {
        if (text_equal(entry->path, snapshot->exe)) {
            struct backing *exe = backing_get(&table->backings, entry);
            backing_unref(process->exe);
            process->exe = exe;
            break;
        }
    }
    process->is_complete = true;
    process->moves_code |= snapshot->restored_at != 0;
}

static bool drop_if_gone(void *value, void *context)
{
    struct process_table *table = context;
    struct process *process = value;
    if (process->gone_at && process->gone_at < table->settled) {
        // Parked samples may still hold it, and must not read whoever gets the PID next.
        process->replaced_at = process->gone_at;
        process_unref(process);
        return true;
    }
    if (process->doubted && process->checked_at + DOUBT_TIME < table->settled)
        address_space_unref(TAKE_PTR(process->doubted));
    if (process->may_have_exited && !process->gone_at) {
        if (getpgid(process->pid) < 0 && errno == ESRCH)
            process->gone_at = clock_monotonic();
        // No record tells when the last of its other threads has gone.
        process->may_have_exited = process->leader_has_exited;
    }
    return false;
}

void process_table_sweep(struct process_table *table, uint64_t settled)
{
    keep_within_budget(table, settled);
    table->settled = settled;
    u64map_filter(&table->processes, drop_if_gone, table);
}
