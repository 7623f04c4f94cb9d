#include "recorder/holdings.h"

#include <math.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "base/u64map.h"
#include "recorder/held_points.h"

// Each takes up to 64 bytes. A process that holds more than its points stand for has them merged,
// so these bound the memory whatever the size of the host's.
#define MAX_POINTS (128 * KIB)
#define POINTS_OF_A_PROCESS 8192
// The daemon names and stores every held stack in each interval.
#define CONTINUOUS_POINTS_OF_A_PROCESS 1024
#define MIN_POINTS_OF_A_PROCESS 16
// Half of what a batch may hold.
#define MAX_CARRIED_MEMORY (8 * MIB)
// A huge page that is freed in part is counted in pieces of this size.
#define PIECE_SIZE (256 * KIB)
#define MAX_PIECES 16
// When the last target of a recording ends, it is shown with what it held then, and so is each
// process that ended this shortly before. A large one takes longer to be torn down.
#define LAST_MOMENT (250 * MILLISECOND)
#define BYTES_TORN_DOWN_IN_A_NANOSECOND 1
// Waiting for their last words. Past this, the smallest is not heard.
#define MAX_VICTIMS 16

static const char *const ORIGIN_FRAMES[ORIGIN_COUNT] = {
    [ORIGIN_UNSAMPLED] = "[not sampled]",
    [ORIGIN_EARLIER] = "[before profiling]",
    [ORIGIN_PARENT] = "[inherited]",
};

struct space {
    uint64_t key;
    held_points points;
    struct batch_thread process; // without labels until one of its records has been placed
    uint64_t total;              // by the kernel's count, or 0
    uint64_t unsampled;          // what that was above the points, at the last survey
    uint64_t heap_end;           // the highest program break of its samples
    enum memory_origin origin;
    bool has_objects; // and not pages
    uint64_t seen_at, ended_at;
};

typedef VEC(struct space *) space_list;

struct holdings {
    const struct kind *kind;
    bool is_continuous;
    VEC(pid_t) targets;
    struct u64map spaces;
    size_t ended_target_count;
    space_list ended;   // lately; only for a recording
    space_list victims; // only for the daemon
    size_t point_count, point_limit;
    uint32_t batch_count;
    uint64_t dice;
};

static size_t highest_point_limit(const struct holdings *holdings)
{
    return holdings->is_continuous ? CONTINUOUS_POINTS_OF_A_PROCESS : POINTS_OF_A_PROCESS;
}

struct holdings *holdings_new(enum profile_kind kind, const struct recorder_settings *settings)
{
    struct holdings *holdings = NEW(struct holdings);
    holdings->kind = &KINDS[kind];
    holdings->is_continuous = settings->continuous;
    holdings->point_limit = highest_point_limit(holdings);
    holdings->dice = random_u64();
    vec_append(&holdings->targets, settings->pids, settings->pid_count);
    return holdings;
}

static void free_space(struct holdings *holdings, struct space *space)
{
    if (!space)
        return;
    holdings->point_count -= space->points.count;
    held_points_free(&space->points);
    process_labels_unref(space->process.labels);
    free(space);
}

// The ones that have ended come first.
static space_list all_spaces(const struct holdings *holdings)
{
    space_list all = {0};
    vec_append(&all, holdings->ended.items, holdings->ended.count);
    vec_append(&all, holdings->victims.items, holdings->victims.count);
    U64MAP_FOREACH (slot, &holdings->spaces)
        vec_push(&all, slot->value);
    return all;
}

void holdings_free(struct holdings *holdings)
{
    if (!holdings)
        return;
    AUTO_FREE space_list all = all_spaces(holdings);
    VEC_FOREACH (space, &all)
        free_space(holdings, *space);
    u64map_free(&holdings->spaces);
    vec_free(&holdings->ended);
    vec_free(&holdings->victims);
    vec_free(&holdings->targets);
    free(holdings);
}

// ---- Following samples and notes ----

static void thin(struct holdings *holdings, struct space *space, size_t count)
{
    holdings->point_count -= space->points.count;
    held_points_thin(&space->points, count, &holdings->dice);
    holdings->point_count += space->points.count;
}

static void lower_point_limit(struct holdings *holdings)
{
    if (holdings->point_limit == MIN_POINTS_OF_A_PROCESS)
        return;
    holdings->point_limit /= 2;
    AUTO_FREE space_list all = all_spaces(holdings);
    VEC_FOREACH (space, &all) {
        thin(holdings, *space, holdings->point_limit);
        vec_shrink(&(*space)->points);
    }
}

static struct space *see_space(struct holdings *holdings, uint64_t key, uint64_t time)
{
    struct space *space = u64map_get(&holdings->spaces, key);
    if (!space) {
        space = NEW(struct space);
        space->key = key;
        u64map_put(&holdings->spaces, key, space);
    }
    space->seen_at = time;
    return space;
}

static uint64_t sampled_bytes(const struct space *space)
{
    uint64_t bytes = 0;
    VEC_FOREACH (point, &space->points)
        bytes += point->bytes;
    return bytes;
}

// Since the last survey. A heap has no total but that of its samples, so this is 0.
static uint64_t estimate_total(const struct space *space)
{
    return space->has_objects ? 0 : sampled_bytes(space) + space->unsampled;
}

static void take_level(struct holdings *holdings, const struct sample_record *record)
{
    const struct memory_level *level = &record->weight.level;
    struct space *space = see_space(holdings, level->space, record->time);
    space->total = level->bytes;
    space->origin = level->origin % ORIGIN_COUNT;
    if (level->has_lost_notes) {
        holdings->point_count -= space->points.count;
        held_points_free(&space->points);
    }
    space->unsampled = space->total - MIN(space->total, sampled_bytes(space));
}

// Of those of growth and of those of what is held, the bytes come last.
static size_t held_value_count(const struct holdings *holdings)
{
    return kind_value_count(holdings->kind) / 2;
}

struct holder *holdings_expect(struct holdings *holdings, const struct sample_record *record)
{
    const struct holding *held = &record->weight.held;
    if (record->flags & SAMPLE_IS_LEVEL)
        take_level(holdings, record);
    if (record->flags & SAMPLE_IS_LEVEL || !held->space)
        return NULL;
    struct space *space = see_space(holdings, held->space, record->time);
    struct holder *holder = NEW(struct holder);
    *holder = (struct holder){.references = 1, .sample = HOLDER_EXPECTED};
    space->has_objects = held_value_count(holdings) > 1;
    if (space->has_objects)
        holder->object_size = held->object_size;
    else
        space->heap_end = MAX(space->heap_end, held->heap_end);
    holdings->point_count -= space->points.count;
    held_points_add(&space->points, holder, held->address, held->span,
                    MIN(MAX(held->span / PIECE_SIZE, 1), MAX_PIECES),
                    record->weight.values[held_value_count(holdings) - 1]);
    holdings->point_count += space->points.count;
    if (space->points.count > holdings->point_limit)
        thin(holdings, space, holdings->point_limit * 3 / 4);
    if (holdings->point_count > MAX_POINTS)
        lower_point_limit(holdings);
    return holder;
}

// Of a record that may have been parked while its space ended. NULL if that is forgotten.
static struct space *space_of(const struct holdings *holdings, const struct sample_record *record)
{
    uint64_t key = record->weight.held.space;
    const space_list *ended = holdings->is_continuous ? &holdings->victims : &holdings->ended;
    size_t earlier = COUNT_LEADING(i, ended->count, ended->items[i]->ended_at < record->time);
    for (size_t i = earlier; i < ended->count; i++) {
        if (ended->items[i]->key == key)
            return ended->items[i];
    }
    return u64map_get(&holdings->spaces, key);
}

void holdings_place(struct holdings *holdings, struct holder *expected,
                    const struct sample_record *record, struct process_labels *labels,
                    uint32_t sample)
{
    struct space *space = space_of(holdings, record);
    // The key of a space that is gone may be another's by now.
    bool is_its_own = record->flags & SAMPLE_IS_LEVEL || (expected && expected->references > 1);
    if (space && is_its_own) {
        process_labels_ref(labels);
        process_labels_unref(space->process.labels);
        space->process =
            (struct batch_thread){.labels = labels, .pid = record->pid, .tid = record->pid};
        text_copy(space->process.comm, TASK_NAME_SIZE, record->comm);
        text_copy(space->process.name, TASK_NAME_SIZE, record->comm);
    }
    if (!expected)
        return;
    expected->sample = sample;
    expected->batch_count = holdings->batch_count;
    holder_unref(expected);
}

void holdings_withdraw(struct holdings *holdings, struct holder *expected,
                       const struct sample_record *record)
{
    if (record->flags & SAMPLE_IS_LEVEL)
        free_space(holdings, u64map_remove(&holdings->spaces, record->weight.level.space));
    if (!expected)
        return;
    expected->sample = HOLDER_WITHDRAWN;
    holder_unref(expected);
}

bool holdings_ended_just_before(uint64_t ended_at, uint64_t bytes, uint64_t time)
{
    return ended_at + LAST_MOMENT + bytes / BYTES_TORN_DOWN_IN_A_NANOSECOND >= time;
}

static void forget_ended_before(struct holdings *holdings, uint64_t time)
{
    size_t kept = 0;
    VEC_FOREACH (space, &holdings->ended) {
        if (holdings_ended_just_before((*space)->ended_at, (*space)->total, time))
            holdings->ended.items[kept++] = *space;
        else
            free_space(holdings, *space);
    }
    holdings->ended.count = kept;
}

// When a whole cgroup is killed, the culprit is the last to end, as it has the most to tear down.
static void add_victim(struct holdings *holdings, struct space *space)
{
    space_list *victims = &holdings->victims;
    vec_push(victims, space);
    if (victims->count <= MAX_VICTIMS)
        return;
    size_t smallest = 0;
    for (size_t i = 1; i < victims->count; i++)
        smallest = victims->items[i]->total < victims->items[smallest]->total ? i : smallest;
    free_space(holdings, victims->items[smallest]);
    vec_splice(victims, smallest, 1, NULL, 0);
}

static void end_space(struct holdings *holdings, struct space *space, enum memory_news news,
                      uint64_t time)
{
    space->ended_at = time;
    if (holdings->is_continuous && news == MEMORY_OOM_KILLED) {
        add_victim(holdings, space);
    } else if (!holdings->is_continuous && holdings->targets.count && news != MEMORY_REPLACED) {
        if (holdings->ended_target_count < holdings->targets.count)
            forget_ended_before(holdings, time);
        vec_push(&holdings->ended, space);
    } else {
        free_space(holdings, space);
    }
}

static bool take_target(struct holdings *holdings, pid_t pid)
{
    VEC_FOREACH (target, &holdings->targets) {
        if (*target == pid) {
            *target = 0;
            holdings->ended_target_count++;
            return true;
        }
    }
    return false;
}

void holdings_note(struct holdings *holdings, const struct memory_note *note)
{
    struct space *space = u64map_get(&holdings->spaces, note->space);
    if (note->news > MEMORY_REPLACED && take_target(holdings, note->pid))
        forget_ended_before(holdings, note->time);
    if (!space)
        return;
    space->seen_at = MAX(space->seen_at, note->time);
    if (note->news >= MEMORY_REPLACED) {
        space->total = note->size ?: estimate_total(space);
        space->origin = note->origin % ORIGIN_COUNT;
        end_space(holdings, u64map_remove(&holdings->spaces, note->space), note->news, note->time);
        return;
    }
    holdings->point_count -= space->points.count;
    if (note->news == MEMORY_FREED)
        held_points_remove(&space->points, note->address, note->size);
    else if (note->news == MEMORY_MOVED)
        held_points_move(&space->points, note->address, note->size, note->new_address);
    else if (note->address < space->heap_end)
        held_points_remove(&space->points, note->address,
                           roundup(space->heap_end, getpagesize()) - note->address);
    holdings->point_count += space->points.count;
}

// ---- Adding up ----

static bool is_placed(const struct held_point *point)
{
    return point->holder->sample < HOLDER_WITHDRAWN;
}

struct sums {
    struct batch *batch;
    size_t bytes_value;       // the index; that of the objects comes before it
    const struct batch *from; // where the holders' samples are, if not in `batch`
    uint32_t *stacks;         // for copying them
};

// Samples are an estimate. They are scaled down to the kernel's total, or else filled up to it.
static void add_up(const struct space *space, const struct sums *sums)
{
    uint64_t sampled = 0, counted = 0;
    VEC_FOREACH (point, &space->points)
        sampled += is_placed(point) ? point->bytes : 0;
    double scale =
        space->total && sampled > space->total ? (double)space->total / (double)sampled : 1;
    struct batch *batch = sums->batch;
    double objects = 0;
    VEC_FOREACH (point, &space->points) {
        if (!is_placed(point))
            continue;
        const struct holder *holder = point->holder;
        uint32_t sample = sums->from
                              ? batch_copy_sample(batch, sums->from, holder->sample, sums->stacks)
                              : holder->sample;
        int64_t *bytes = &batch->values.items[sample].values[sums->bytes_value];
        int64_t share = (int64_t)((double)point->bytes * scale);
        *bytes += share;
        counted += share;
        if (holder->object_size) {
            // What is lost to rounding goes to the next.
            objects += (double)share / (double)holder->object_size;
            bytes[-1] += llround(objects);
            objects -= round(objects);
        }
    }
    if (scale == 1 && space->total > counted && space->process.labels) {
        uint32_t rest =
            batch_add_named_sample(batch, &space->process, ORIGIN_FRAMES[space->origin]);
        batch->values.items[rest].values[sums->bytes_value] += (int64_t)(space->total - counted);
    }
}

struct departure {
    struct holdings *holdings;
    uint64_t surveyed_at;
};

static bool end_if_unseen(void *value, void *context)
{
    struct space *space = value;
    const struct departure *departure = context;
    if (space->seen_at >= departure->surveyed_at)
        return false;
    space->total = estimate_total(space);
    end_space(departure->holdings, space, MEMORY_EXITED, departure->surveyed_at);
    return true;
}

void holdings_reckon(struct holdings *holdings, struct batch *batch, struct reckoning reckoning)
{
    u64map_filter(&holdings->spaces, end_if_unseen,
                  &(struct departure){holdings, reckoning.surveyed_at});
    struct sums sums = {.batch = batch, .bytes_value = 2 * held_value_count(holdings) - 1};
    U64MAP_FOREACH (slot, &holdings->spaces)
        add_up(slot->value, &sums);
    if (!reckoning.stopped_at || holdings->ended_target_count < holdings->targets.count)
        return;
    VEC_FOREACH (space, &holdings->ended)
        add_up(*space, &sums);
}

void holdings_carry(struct holdings *holdings, const struct batch *from, struct batch *to)
{
    AUTO_FREE uint32_t *stacks = xcalloc(intern_count(&from->stacks), sizeof(*stacks));
    AUTO_FREE space_list all = all_spaces(holdings);
    holdings->batch_count++;
    VEC_FOREACH (space, &all) {
        VEC_FOREACH (point, &(*space)->points) {
            struct holder *holder = point->holder;
            if (!is_placed(point) || holder->batch_count == holdings->batch_count)
                continue;
            holder->sample = batch_copy_sample(to, from, holder->sample, stacks);
            holder->batch_count = holdings->batch_count;
        }
    }
    if (batch_memory(to) > MAX_CARRIED_MEMORY)
        lower_point_limit(holdings);
    else if (batch_memory(to) < MAX_CARRIED_MEMORY / 4 && holdings->point_count < MAX_POINTS / 4)
        holdings->point_limit = MIN(2 * holdings->point_limit, highest_point_limit(holdings));
}

uint64_t holdings_next_victim(const struct holdings *holdings)
{
    return holdings->victims.count ? holdings->victims.items[0]->ended_at : 0;
}

struct batch *holdings_take_victim(struct holdings *holdings, const struct batch *present)
{
    assert(holdings->victims.count);
    struct space *victim = holdings->victims.items[0];
    AUTO_FREE uint32_t *stacks = xcalloc(intern_count(&present->stacks), sizeof(*stacks));
    struct sums sums = {.batch = batch_new(present->locations), .from = present, .stacks = stacks};
    add_up(victim, &sums);
    vec_splice(&holdings->victims, 0, 1, NULL, 0);
    free_space(holdings, victim);
    return sums.batch;
}
