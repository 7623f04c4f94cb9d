#include "runtime/go/buckets.h"

#include <errno.h>
#include <math.h>
#include <sys/uio.h>

#include "base/clock.h"

// Buckets lie close together, in a stretch of memory for each of the scheduler's processors.
#define BLOCK_SIZE (16 * KIB)
#define BLOCK_SLOTS 61
// Enough for the longest list, with deep stacks; it takes a tenth of a second.
#define MAX_READS (32 * KIB)
// The runtime's own bound, with the frames that it adds.
#define MAX_DEPTH 1032
// On average. Past that, stacks go to the rest.
#define FRAMES_OF_A_STACK 48
// No bucket counts for more, so that sums do not overflow.
#define MAX_BYTES 0x1p44
#define TRIES 2

// The rest is from runtime/mprof.go and runtime/mgcsweep.go.
#define MEMORY_BUCKET 1
#define FUTURE_CYCLES 3
#define SWEEP_DONE (1U << 31)

// The stack follows, and then the counts: those that are published, and those of each future cycle.
struct bucket_head {
    uint64_t next_in_table, next, type, hash, size, depth;
};

// Before Go 1.27, each is followed by the same in bytes.
struct cycle_counts {
    uint64_t allocs, frees;
};

struct collector_state {
    uint32_t cycle, published;
    bool has_swept;
};

struct bucket {
    uint64_t address, size, allocs;
    float held, unfreed; // in samples
    uint32_t depth;
};

struct block {
    uint64_t address, size;
    uint8_t *bytes;
};

struct walk {
    struct go_reading *reading;
    size_t read_count;
    bool is_gone, has_collected;
    struct block blocks[BLOCK_SLOTS];
    VEC(struct bucket) buckets; // from the newest on
};

void go_reading_free(void *data)
{
    struct go_reading *reading = data;
    if (!reading)
        return;
    vec_free(&reading->counts);
    vec_free(&reading->stacks);
    vec_free(&reading->frames);
    free(reading);
}

size_t go_reading_memory(const struct go_reading *reading)
{
    return !reading ? 0
                    : reading->counts.capacity * sizeof(*reading->counts.items) +
                          reading->stacks.capacity * sizeof(*reading->stacks.items) +
                          reading->frames.capacity * sizeof(*reading->frames.items);
}

// ---- The process's memory ----

static size_t read_some(struct walk *walk, uint64_t address, void *out, size_t size)
{
    if (++walk->read_count > MAX_READS)
        return 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec local = {out, size}, remote = {(void *)address, size};
    ssize_t count = process_vm_readv(walk->reading->pid, &local, 1, &remote, 1, 0);
    walk->is_gone |= count < 0 && errno != EFAULT;
    return MAX(count, 0);
}

static bool read_variable(struct walk *walk, uint64_t place, void *out, size_t size)
{
    const struct go_reading *reading = walk->reading;
    return place &&
           read_some(walk, reading->code_start - reading->code_offset + place, out, size) == size;
}

// Counts move from cycle to cycle, so what lies in two blocks is read in one go.
static bool read_near(struct walk *walk, uint64_t address, void *out, size_t size)
{
    uint64_t into = address % BLOCK_SIZE;
    struct block *block = &walk->blocks[address / BLOCK_SIZE % BLOCK_SLOTS];
    if (into + size <= BLOCK_SIZE && (!block->bytes || block->address != address - into)) {
        block->bytes = block->bytes ?: xreallocarray(NULL, 1, BLOCK_SIZE);
        block->address = address - into;
        block->size = read_some(walk, block->address, block->bytes, BLOCK_SIZE);
    }
    if (into + size > block->size)
        return read_some(walk, address, out, size) == size;
    memcpy(out, block->bytes + into, size);
    return true;
}

static void forget_blocks(struct walk *walk)
{
    for (size_t i = 0; i < BLOCK_SLOTS; i++)
        free(TAKE_PTR(walk->blocks[i].bytes));
}

// ---- Counts ----

// False if the number of the cycle is unknown.
static bool read_collector(struct walk *walk, struct collector_state *state)
{
    const struct go_heap_layout *layout = &walk->reading->layout;
    uint32_t words[2] = {0}, sweep = 0;
    bool is_known = read_variable(walk, layout->cycle, words, sizeof(words));
    read_variable(walk, layout->sweep, &sweep, sizeof(sweep));
    bool has_flag_bit = layout->version >= 19 && layout->version < 28;
    *state = (struct collector_state){.cycle = words[0] >> has_flag_bit,
                                      .published = layout->version >= 28 ? words[1] : 0,
                                      .has_swept = sweep == SWEEP_DONE};
    return is_known;
}

// Only a collection tells what is garbage. Once its sweep is done, the counts of the next cycle are
// final, although Go publishes them only a whole collection later. Of what has been allocated
// since, as much is taken to be held as has survived before. `state` may be NULL.
static void count(struct walk *walk, const struct collector_state *state,
                  const struct cycle_counts counts[1 + FUTURE_CYCLES], struct bucket *bucket)
{
    struct cycle_counts settled = counts[0], all = counts[0];
    for (uint32_t ahead = 0; ahead < FUTURE_CYCLES; ahead++) {
        uint32_t slot = ((state ? state->cycle : 0) + ahead) % FUTURE_CYCLES;
        struct cycle_counts cycle = counts[1 + slot];
        // From Go 1.28 on, a cycle keeps its frees when it is published.
        if (walk->reading->layout.version >= 28 &&
            (!state || slot == state->published % FUTURE_CYCLES))
            cycle.frees = 0;
        all = (struct cycle_counts){all.allocs + cycle.allocs, all.frees + cycle.frees};
        if (state && ahead <= state->has_swept)
            settled = all;
    }
    double survivors = (double)(settled.allocs - MIN(settled.frees, settled.allocs));
    bucket->allocs = all.allocs;
    bucket->unfreed = (float)(all.allocs - MIN(all.frees, all.allocs));
    bucket->held = (float)MIN(survivors * (double)all.allocs / (double)MAX(settled.allocs, 1),
                              bucket->unfreed);
    walk->has_collected |= settled.allocs > 0;
}

static bool read_buckets(struct walk *walk, const struct collector_state *state)
{
    size_t stride = walk->reading->layout.version >= 27 ? 1 : 2;
    uint64_t address;
    forget_blocks(walk);
    walk->buckets.count = 0;
    walk->has_collected = false;
    if (!read_variable(walk, walk->reading->layout.buckets, &address, sizeof(address)))
        return false;
    for (struct bucket_head head; address; address = head.next) {
        struct cycle_counts counts[2 * (1 + FUTURE_CYCLES)];
        if (walk->buckets.count == MAX_GO_BUCKETS ||
            !read_near(walk, address, &head, sizeof(head)) || head.type != MEMORY_BUCKET ||
            head.depth > MAX_DEPTH ||
            !read_near(walk, address + sizeof(head) + head.depth * sizeof(uint64_t), counts,
                       sizeof(counts) / 2 * stride))
            return false;
        for (size_t i = 1; i <= FUTURE_CYCLES; i++)
            counts[i] = counts[i * stride];
        struct bucket bucket = {.address = address, .size = head.size, .depth = head.depth};
        count(walk, state, counts, &bucket);
        vec_push(&walk->buckets, bucket);
    }
    return true;
}

// If collections keep ending meanwhile, it makes do with what is published.
static bool read_between_collections(struct walk *walk)
{
    struct collector_state before, after;
    for (int tries = 0; tries < TRIES && read_collector(walk, &before); tries++) {
        if (!read_buckets(walk, &before) || !read_collector(walk, &after))
            return false;
        if (after.cycle == before.cycle && after.published == before.published)
            return true;
    }
    return read_buckets(walk, NULL);
}

// ---- Stacks ----

// As runtime/pprof does: an object is sampled with a chance that grows with its size.
static void scale(double samples, uint64_t size, int64_t rate, int64_t *objects_and_bytes)
{
    if (!size || samples <= 0)
        return;
    double objects = rate > 1 ? samples / -expm1(-(double)size / (double)rate) : samples;
    objects = MIN(objects, MAX_BYTES / (double)size);
    objects_and_bytes[0] = (int64_t)objects;
    objects_and_bytes[1] = (int64_t)(objects * (double)size);
}

// Until its frames are read, a stack's `first` is its bucket.
static void weigh(struct walk *walk, int64_t rate)
{
    struct go_reading *reading = walk->reading;
    vec_pad_with_zeros(&reading->counts, walk->buckets.count);
    for (size_t i = 0; i < walk->buckets.count; i++) {
        const struct bucket *bucket = &walk->buckets.items[i];
        uint64_t *before = &reading->counts.items[walk->buckets.count - 1 - i];
        uint64_t added = bucket->allocs - MIN(*before, bucket->allocs);
        *before += added;
        struct go_heap_stack stack = {.first = i};
        scale(reading->is_baseline ? 0 : (double)added, bucket->size, rate,
              &stack.values[GO_NEW_OBJECTS]);
        // Before the first collection, Go's own profile shows all as held too.
        scale(walk->has_collected ? bucket->held : bucket->unfreed, bucket->size, rate,
              &stack.values[GO_HELD_OBJECTS]);
        if (stack.values[GO_NEW_BYTES] || stack.values[GO_HELD_BYTES])
            vec_push(&reading->stacks, stack);
    }
}

static int by_new_bytes(const void *a, const void *b)
{
    return COMPARE(((const struct go_heap_stack *)b)->values[GO_NEW_BYTES],
                   ((const struct go_heap_stack *)a)->values[GO_NEW_BYTES]);
}

static int by_held_bytes(const void *a, const void *b)
{
    return COMPARE(((const struct go_heap_stack *)b)->values[GO_HELD_BYTES],
                   ((const struct go_heap_stack *)a)->values[GO_HELD_BYTES]);
}

static int by_bucket(const void *a, const void *b)
{
    return COMPARE(((const struct go_heap_stack *)a)->first,
                   ((const struct go_heap_stack *)b)->first);
}

static void add_to_rest(struct go_reading *reading, const struct go_heap_stack *stack)
{
    for (size_t i = 0; i < GO_VALUE_COUNT; i++)
        reading->rest[i] += stack->values[i];
}

// Those that hold most get half of the room, as garbage would crowd them out.
static void keep_largest(struct go_reading *reading)
{
    size_t count = reading->stacks.count, half = reading->max_stacks / 2;
    if (count <= reading->max_stacks)
        return;
    struct go_heap_stack *stacks = reading->stacks.items;
    qsort(stacks, count, sizeof(*stacks), by_held_bytes);
    half = COUNT_LEADING(i, half, stacks[i].values[GO_HELD_BYTES] > 0);
    qsort(stacks + half, count - half, sizeof(*stacks), by_new_bytes);
    while (reading->stacks.count > reading->max_stacks)
        add_to_rest(reading, &stacks[--reading->stacks.count]);
    vec_sort(&reading->stacks, by_bucket);
}

static bool read_stacks(struct walk *walk)
{
    struct go_reading *reading = walk->reading;
    size_t kept = 0;
    VEC_FOREACH (each, &reading->stacks) {
        struct go_heap_stack stack = *each;
        const struct bucket *bucket = &walk->buckets.items[stack.first];
        uint64_t returns[MAX_DEPTH];
        if (reading->frames.count + bucket->depth > reading->max_stacks * FRAMES_OF_A_STACK) {
            add_to_rest(reading, &stack);
            continue;
        }
        if (bucket->depth && !read_near(walk, bucket->address + sizeof(struct bucket_head), returns,
                                        bucket->depth * sizeof(*returns)))
            return false;
        stack.first = reading->frames.count;
        for (; stack.depth < bucket->depth; stack.depth++) {
            uint64_t distance = returns[stack.depth] - 1 - reading->code_start;
            stack.is_cut = distance >= MIN(reading->code_size, UINT32_MAX);
            if (stack.is_cut)
                break;
            vec_push(&reading->frames, distance);
        }
        reading->stacks.items[kept++] = stack;
    }
    reading->stacks.count = kept;
    vec_shrink(&reading->stacks);
    vec_shrink(&reading->frames);
    vec_shrink(&reading->counts);
    return true;
}

static enum go_outcome read_all(struct walk *walk)
{
    struct go_reading *reading = walk->reading;
    int64_t rate;
    if (!read_variable(walk, reading->layout.rate, &rate, sizeof(rate)))
        return GO_UNSOUND;
    if (rate <= 0)
        return GO_UNSAMPLED;
    if (!read_between_collections(walk) || walk->buckets.count < reading->counts.count)
        return GO_UNSOUND;
    weigh(walk, rate);
    keep_largest(reading);
    return read_stacks(walk) ? GO_READ : GO_UNSOUND;
}

void go_reading_run(void *data)
{
    struct go_reading *reading = data;
    struct walk walk = {.reading = reading};
    uint64_t cpu_before = clock_thread_cpu();
    reading->time = clock_monotonic();
    reading->outcome = read_all(&walk);
    if (walk.is_gone)
        reading->outcome = GO_GONE;
    forget_blocks(&walk);
    vec_free(&walk.buckets);
    reading->cpu_time = clock_thread_cpu() - cpu_before;
}
