#include "runtime/python/tasks.h"

#include "runtime/python/task_search.h"

// A task takes about a KiB here, and 1 µs in each poll.
#define MAX_TASKS (64 * KIB)
#define MAX_WITNESSES (4 * MIB)
// Past this, the tables of frames begin anew with the next poll. At twice this, tasks are left out.
#define MAX_TABLES_SIZE (16 * MIB)
// A task that stands on more others than this has its own frames alone.
#define MAX_AWAITERS 128
#define GROUP_SIZE 24
#define TRIES 3
#define NO_SLOT UINT32_MAX

struct task {
    uint64_t address; // 0 in a free slot
    witness_list witnesses;
    size_t identity_witnesses;
    struct task_identity identity;
    uint64_t waiter;
    enum task_state state;      // by itself
    uint32_t name, chain;       // in `names` and `chains`
    uint32_t awaiter;           // a slot
    uint32_t stack, stack_base; // keys, or 0 if they are to be made
    bool is_settled;            // its witnesses tell whether it has changed
    struct task_change told;

    // In this poll.
    bool is_listed, has_moved, is_other, awaits, is_stacked;
};

// A stack is its innermost node, and its key is 1 + the id of that.
struct node {
    uint32_t location, rest;
};

struct asyncio_reader {
    struct task_reader base;
    struct task_search search;
    VEC(struct task) tasks;
    VEC(uint32_t) free_slots;
    struct u64map slots; // by address: 1 + the slot
    size_t witness_count;
    struct intern names, chains, nodes;
    struct walked_task walked;
    struct task_walker walker;
};

static struct remote_cache *memory_of(struct asyncio_reader *reader)
{
    return &reader->walker.objects.memory;
}

static uint32_t get_slot(const struct u64map *map, uint64_t key)
{
    return (uintptr_t)u64map_get(map, key) - 1;
}

static void put_slot(struct u64map *map, uint64_t key, uint32_t slot)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds only pointers
    u64map_put(map, key, (void *)((uintptr_t)slot + 1));
}

// ---- Each task by itself ----

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

// One that is known stays until it has ended, so a list that was torn loses none.
static void find_new_tasks(struct asyncio_reader *reader)
{
    size_t limit = MIN(reader->base.max_tasks, MAX_TASKS);
    AUTO_FREE task_addresses found = {0};
    task_search_list(&reader->search, &reader->walker, limit + 1, &found);
    // Neighbours have their other objects in the same blocks too, so they are read together.
    if (found.count > reader->slots.count + GROUP_SIZE)
        vec_sort(&found, by_value);
    VEC_FOREACH (address, &found) {
        uint32_t slot = get_slot(&reader->slots, *address);
        if (slot == NO_SLOT && reader->slots.count >= limit) {
            reader->base.poll.left_out++;
            continue;
        }
        if (slot == NO_SLOT) {
            slot = reader->free_slots.count ? reader->free_slots.items[--reader->free_slots.count]
                                            : reader->tasks.count;
            vec_pad_with_zeros(&reader->tasks, slot + 1);
            reader->tasks.items[slot] = (struct task){.address = *address, .awaiter = NO_SLOT};
            put_slot(&reader->slots, *address, slot);
        }
        reader->tasks.items[slot].is_listed = true;
    }
}

static bool holds_now(struct asyncio_reader *reader, const struct witness *list, size_t count)
{
    remote_cache_forget(memory_of(reader));
    remote_cache_expect_all(memory_of(reader), list, count);
    return remote_cache_confirms(memory_of(reader), list, count);
}

// Returns whether the task held still. If not, its identity may be sure all the same.
static bool walk_until_sure(struct asyncio_reader *reader, const struct task *task)
{
    struct remote_cache *memory = memory_of(reader);
    struct walked_task *walked = &reader->walked;
    remote_cache_forget(memory);
    remote_cache_expect_all(memory, task->witnesses.items, task->witnesses.count);
    for (int tries = 0; tries < TRIES; tries++) {
        memory->witnesses.count = 0;
        task_walk(&reader->walker, task->address, walked);
        if (holds_now(reader, memory->witnesses.items, memory->witnesses.count) && walked->is_sound)
            return true;
    }
    memory->witnesses.count = walked->identity_witnesses;
    bool is_same = remote_cache_confirms(memory, memory->witnesses.items, memory->witnesses.count);
    walked->state = is_same && walked->state != TASK_ABSENT ? TASK_BUSY : TASK_ABSENT;
    reader->base.poll.torn++;
    return false;
}

static size_t tables_size(const struct asyncio_reader *reader)
{
    return frame_table_memory(&reader->walker.frames) + intern_memory(&reader->names) +
           intern_memory(&reader->chains) + intern_memory(&reader->nodes);
}

static void read_task(struct asyncio_reader *reader, struct task *task)
{
    const witness_list *witnesses = &memory_of(reader)->witnesses;
    const struct walked_task *walked = &reader->walked;
    bool has_room = reader->base.remote.work < MAX_REMOTE_WORK &&
                    tables_size(reader) < 2 * MAX_TABLES_SIZE &&
                    reader->witness_count < MAX_WITNESSES;
    bool was_absent = task->state == TASK_ABSENT;
    task->is_settled = has_room && walk_until_sure(reader, task);
    task->has_moved = true;
    task->state = has_room ? walked->state : TASK_ABSENT;
    task->waiter = task->state == TASK_SLEEPING ? walked->waiter : 0;
    task->stack = 0;
    reader->base.poll.left_out += !has_room;
    reader->witness_count -= task->witnesses.count;
    vec_free(&task->witnesses);
    if (!has_room)
        return;
    vec_append(&task->witnesses, witnesses->items, witnesses->count);
    vec_shrink(&task->witnesses);
    reader->witness_count += witnesses->count;
    if (task->state == TASK_ABSENT)
        return;
    task->identity_witnesses = walked->identity_witnesses;
    task->is_other =
        was_absent || memcmp(&task->identity, &walked->identity, sizeof(task->identity)) != 0;
    task->identity = walked->identity;
    task->name = intern_add(&reader->names, walked->name, strlen(walked->name));
    if (task->state > TASK_BUSY)
        task->chain = intern_add_record(&reader->chains, walked->frames,
                                        walked->depth * sizeof(*walked->frames));
}

// Returns whether any has changed.
static bool read_group(struct asyncio_reader *reader, struct task *tasks, size_t count)
{
    struct remote_cache *memory = memory_of(reader);
    bool has_news = false;
    remote_cache_forget(memory);
    for (struct task *task = tasks; task < tasks + count; task++)
        remote_cache_expect_all(memory, task->witnesses.items, task->witnesses.count);
    for (struct task *task = tasks; task < tasks + count; task++)
        task->is_settled = task->is_settled && remote_cache_confirms(memory, task->witnesses.items,
                                                                     task->witnesses.count);
    for (struct task *task = tasks; task < tasks + count; task++) {
        if (task->address && !task->is_settled) {
            read_task(reader, task);
            has_news = true;
        }
        reader->base.poll.seen += task->state > TASK_BUSY;
    }
    return has_news;
}

// ---- Who awaits whom ----

static uint32_t find_awaiter(const struct u64map *sleepers, const struct task *task)
{
    uint32_t slot = get_slot(sleepers, task->address);
    for (size_t i = 0; slot == NO_SLOT && i < MAX_HERALDS && task->identity.heralds[i]; i++)
        slot = get_slot(sleepers, task->identity.heralds[i]);
    return slot;
}

// The two were read at different times, and addresses are soon used again. If both are still as
// they were read, then there was a time when both were so.
static bool is_true_link(struct asyncio_reader *reader, const struct task *task, uint32_t slot)
{
    const struct task *awaiter = &reader->tasks.items[slot];
    if (slot == task->awaiter && !task->is_other && !awaiter->has_moved)
        return true;
    return holds_now(reader, task->witnesses.items, task->identity_witnesses) &&
           holds_now(reader, awaiter->witnesses.items, awaiter->witnesses.count);
}

static void link_tasks(struct asyncio_reader *reader)
{
    CLEANUP(u64map_free) struct u64map sleepers = {0};
    for (size_t slot = reader->tasks.count; slot-- > 0;) {
        if (reader->tasks.items[slot].waiter)
            put_slot(&sleepers, reader->tasks.items[slot].waiter, slot);
    }
    VEC_FOREACH (task, &reader->tasks) {
        uint32_t slot = task->state == TASK_ABSENT ? NO_SLOT : find_awaiter(&sleepers, task);
        task->awaiter = slot != NO_SLOT && is_true_link(reader, task, slot) ? slot : NO_SLOT;
    }
}

// Cuts the link at which tasks turn out to await each other in a circle, or too deeply.
static void build_stack(struct asyncio_reader *reader, struct task *task, size_t depth)
{
    if (task->is_stacked)
        return;
    task->is_stacked = true;
    struct task *awaiter = task->awaiter == NO_SLOT ? NULL : &reader->tasks.items[task->awaiter];
    uint32_t earlier = task->stack, key = 0;
    task->stack = 0;
    if (awaiter && depth < MAX_AWAITERS) {
        build_stack(reader, awaiter, depth + 1);
        key = awaiter->stack;
        awaiter->awaits |= key != 0;
    }
    bool is_same = earlier && key == task->stack_base;
    task->stack_base = key;
    if (is_same || task->state <= TASK_BUSY) {
        task->stack = is_same ? earlier : 0;
        return;
    }
    const uint32_t *frames = intern_bytes(&reader->chains, task->chain);
    for (size_t i = 0; i < intern_size(&reader->chains, task->chain) / sizeof(*frames); i++)
        key = 1 + intern_add_record(&reader->nodes, &(struct node){frames[i], key},
                                    sizeof(struct node));
    task->stack = key;
}

static void tell(struct asyncio_reader *reader, struct task *task)
{
    struct task_poll *poll = &reader->base.poll;
    struct task_change change = {.slot = task - reader->tasks.items,
                                 .state = task->awaits ? TASK_BUSY : task->state,
                                 .labels = INTERN_NONE,
                                 .address = task->identity.root_frame,
                                 .stack = task->awaits ? 0 : task->stack,
                                 .awaiters = task->stack_base};
    const struct task_change *told = &task->told;
    change.is_new = change.state != TASK_ABSENT &&
                    (task->is_other || change.awaiters != told->awaiters || poll->has_new_keys);
    if (!change.is_new && change.state == told->state && change.stack == told->stack)
        return;
    if (change.is_new)
        change.name = intern_add(&poll->texts, intern_bytes(&reader->names, task->name),
                                 intern_size(&reader->names, task->name));
    task->told = change;
    vec_push(&poll->changes, change);
}

static void end_poll_of(struct asyncio_reader *reader, struct task *task)
{
    if (task->address && task->state == TASK_ABSENT && !task->is_listed) {
        u64map_remove(&reader->slots, task->address);
        vec_push(&reader->free_slots, task - reader->tasks.items);
        reader->witness_count -= task->witnesses.count;
        vec_free(&task->witnesses);
        *task = (struct task){.awaiter = NO_SLOT};
    }
    task->is_listed = task->has_moved = task->is_other = task->awaits = task->is_stacked = false;
}

// ---- The reader ----

static void free_tables(struct asyncio_reader *reader)
{
    frame_table_free(&reader->walker.frames);
    intern_free(&reader->names);
    intern_free(&reader->chains);
    intern_free(&reader->nodes);
}

static void limit_tables(struct asyncio_reader *reader)
{
    if (tables_size(reader) <= MAX_TABLES_SIZE)
        return;
    free_tables(reader);
    frame_table_init(&reader->walker.frames, 1);
    reader->base.poll.has_new_keys = true;
    VEC_FOREACH (task, &reader->tasks)
        task->is_settled = false;
}

static enum poll_outcome read_tasks(struct task_reader *base)
{
    struct asyncio_reader *reader = (struct asyncio_reader *)base;
    remote_cache_forget(memory_of(reader));
    if (!task_search_prepare(&reader->search, &reader->walker))
        return POLL_NOT_YET;
    limit_tables(reader);
    find_new_tasks(reader);
    size_t count = base->slot_count = reader->tasks.count;
    bool has_news = false;
    for (size_t first = 0; first < count && !base->remote.is_gone; first += GROUP_SIZE)
        has_news |= read_group(reader, reader->tasks.items + first, MIN(count - first, GROUP_SIZE));
    if (has_news && !base->remote.is_gone) {
        link_tasks(reader);
        VEC_FOREACH (task, &reader->tasks)
            build_stack(reader, task, 0);
        VEC_FOREACH (task, &reader->tasks)
            tell(reader, task);
    }
    VEC_FOREACH (task, &reader->tasks)
        end_poll_of(reader, task);
    u64map_free(&reader->walker.described);
    return POLL_DONE;
}

static void free_reader(struct task_reader *base)
{
    struct asyncio_reader *reader = (struct asyncio_reader *)base;
    VEC_FOREACH (task, &reader->tasks)
        vec_free(&task->witnesses);
    vec_free(&reader->tasks);
    vec_free(&reader->free_slots);
    u64map_free(&reader->slots);
    free_tables(reader);
    python_objects_free(&reader->walker.objects);
    free(reader);
}

struct task_reader *asyncio_reader_new(pid_t pid, const struct python_process *process)
{
    struct asyncio_reader *reader = NEW(struct asyncio_reader);
    reader->base = (struct task_reader){
        .read = read_tasks, .free = free_reader, .remote = {.thread = pid, .pid = pid}};
    reader->walker.objects.process = *process;
    memory_of(reader)->remote = &reader->base.remote;
    frame_table_init(&reader->walker.frames, 1);
    return &reader->base;
}

const struct frame_table *asyncio_reader_frames(const struct task_reader *reader)
{
    return &((const struct asyncio_reader *)reader)->walker.frames;
}

uint32_t asyncio_reader_pop(const struct task_reader *reader, uint64_t *key)
{
    const struct node *node =
        intern_bytes(&((const struct asyncio_reader *)reader)->nodes, *key - 1);
    *key = node->rest;
    return node->location;
}
