#include "recorder/parking.h"

#include <assert.h>

TAILQ_HEAD(lane_queue, lane);

struct parking {
    struct u64map lanes;   // by process
    struct u64map waiting; // a struct lane_queue for each ticket
    struct lane_queue ready;
    size_t count, memory, budget;
};

struct parking *parking_new(size_t budget)
{
    struct parking *parking = NEW(struct parking);
    TAILQ_INIT(&parking->ready);
    parking->budget = budget;
    return parking;
}

void parking_free(struct parking *parking)
{
    if (!parking)
        return;
    assert(!parking->lanes.count);
    U64MAP_FOREACH (slot, &parking->waiting)
        free(slot->value);
    u64map_free(&parking->waiting);
    u64map_free(&parking->lanes);
    free(parking);
}

struct lane *parking_lane_of(const struct parking *parking, const struct process *process)
{
    return parking->count ? u64map_get(&parking->lanes, (uintptr_t)process) : NULL;
}

// To no queue, if that is NULL.
static void move(struct lane *lane, struct lane_queue *queue)
{
    if (lane->queue)
        TAILQ_REMOVE(lane->queue, lane, link);
    lane->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, lane, link);
}

static void charge(struct parking *parking, struct lane *lane, size_t added, size_t freed)
{
    lane->memory += added - freed;
    parking->memory += added - freed;
}

static struct parked *copy_of(const struct sample *sample)
{
    const struct sample_record *record = sample->record;
    struct sample copy = *sample;
    const struct {
        const void **start;
        size_t size;
    } parts[] = {
        {(const void **)&copy.record, sizeof(*record)},
        {(const void **)&copy.kernel_frames, sample->kernel_depth * sizeof(*sample->kernel_frames)},
        {(const void **)&copy.stack, chunks_in_all(record->parts) * STACK_CHUNK_SIZE},
        {(const void **)&copy.links, record->link_count * sizeof(*sample->links)},
        {(const void **)&copy.heap, record->heap_size},
    };
    size_t size = sizeof(struct parked);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        size += parts[i].size;
    struct parked *parked = xreallocarray(NULL, 1, size);
    char *end = (char *)(parked + 1);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (parts[i].size)
            *parts[i].start = memcpy(end, *parts[i].start, parts[i].size);
        end += parts[i].size;
    }
    *parked = (struct parked){.sample = copy, .size = size};
    return parked;
}

struct lane *parking_add(struct parking *parking, struct process *process,
                         const struct sample *sample, uint64_t now)
{
    struct lane *lane = parking_lane_of(parking, process);
    if (!lane) {
        lane = NEW(struct lane);
        lane->process = process_ref(process);
        u64map_put(&parking->lanes, (uintptr_t)process, lane);
        move(lane, &parking->ready);
    }
    struct parked *parked = copy_of(sample), *previous = lane->last;
    parked->space = address_space_share(process->space);
    parked->lacks_mappings = !process->is_complete;
    parked->moved_at = process->moved_at;
    parked->parked_at = now;
    // The last sample to hold a space pays for it.
    parked->space_size = address_space_size(parked->space);
    if (previous && previous->space == parked->space) {
        charge(parking, lane, 0, previous->space_size);
        previous->space_size = 0;
    }
    charge(parking, lane, parked->size + parked->space_size, 0);
    lane->last = *(previous ? &previous->next : &lane->first) = parked;
    parking->count++;
    return lane;
}

bool parking_remove(struct parking *parking, struct lane *lane)
{
    assert(!lane->walk);
    struct parked *parked = lane->first;
    lane->first = parked->next;
    charge(parking, lane, 0, parked->size + parked->space_size);
    parking->count--;
    address_space_unref(parked->space);
    free(parked);
    if (lane->first)
        return true;
    move(lane, NULL);
    u64map_remove(&parking->lanes, (uintptr_t)lane->process);
    process_unref(lane->process);
    free(lane);
    return false;
}

void parking_set_space(struct parking *parking, struct lane *lane, struct parked *parked,
                       struct address_space *space)
{
    bool pays = parked->space_size || !parked->next || parked->next->space != parked->space;
    size_t size = pays ? address_space_size(space) : 0;
    charge(parking, lane, size, parked->space_size);
    address_space_unref(parked->space);
    parked->space = space;
    parked->space_size = size;
}

struct lane *parking_next(struct parking *parking)
{
    struct lane *lane = TAILQ_FIRST(&parking->ready);
    if (lane)
        move(lane, NULL);
    return lane;
}

void parking_wait(struct parking *parking, struct lane *lane, uint64_t ticket)
{
    struct lane_queue *queue = ticket ? u64map_get(&parking->waiting, ticket) : &parking->ready;
    if (!queue) {
        queue = NEW(struct lane_queue);
        TAILQ_INIT(queue);
        u64map_put(&parking->waiting, ticket, queue);
    }
    move(lane, queue);
}

void parking_announce(struct parking *parking, uint64_t ticket)
{
    AUTO_FREE struct lane_queue *queue = u64map_remove(&parking->waiting, ticket);
    while (queue && !TAILQ_EMPTY(queue))
        move(TAILQ_FIRST(queue), &parking->ready);
}

bool parking_has_ready(const struct parking *parking)
{
    return !TAILQ_EMPTY(&parking->ready);
}

// Removes samples from each lane while it is larger than `memory` and they are older than `before`,
// until all take up no more than `goal`.
static void trim(struct parking *parking, size_t memory, uint64_t before, size_t goal,
                 parking_remover *remove, void *context)
{
    AUTO_VEC(struct lane *) lanes = {0};
    U64MAP_FOREACH (slot, &parking->lanes) {
        struct lane *lane = slot->value;
        if (lane->memory > memory && lane->first->parked_at < before)
            vec_push(&lanes, lane);
    }
    VEC_FOREACH (lane, &lanes) {
        while (parking->memory > goal && (*lane)->memory > memory &&
               (*lane)->first->parked_at < before && remove(context, *lane))
            continue;
    }
}

void parking_relieve(struct parking *parking, parking_remover *remove, void *context)
{
    if (parking->memory <= parking->budget)
        return;
    // An eighth goes at once, so that this is rare.
    size_t goal = parking->budget / 8 * 7;
    for (size_t limit = goal; limit && parking->memory > goal; limit = limit / 4 * 3)
        trim(parking, limit, UINT64_MAX, goal, remove, context);
}

void parking_expire(struct parking *parking, uint64_t before, parking_remover *remove,
                    void *context)
{
    trim(parking, 0, before, 0, remove, context);
}

size_t parking_count(const struct parking *parking)
{
    return parking->count;
}

size_t parking_memory(const struct parking *parking)
{
    return parking->memory;
}

bool parking_is_half_full(const struct parking *parking)
{
    return parking->memory > parking->budget / 2;
}

uint64_t parking_oldest(const struct parking *parking)
{
    uint64_t oldest = UINT64_MAX;
    U64MAP_FOREACH (slot, &parking->lanes)
        oldest = MIN(oldest, ((const struct lane *)slot->value)->first->sample.record->time);
    return oldest;
}
