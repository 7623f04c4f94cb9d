#include "unit.h"

#include <unistd.h>

#include "runtime/go/buckets.h"

#define CODE_START 0x1000
#define CODE_SIZE 0x1000
#define SWEPT (1U << 31)

// With a stack of two frames. Go 1.27 and later use the first half of `counts`.
struct bucket {
    uint64_t next_in_table;
    struct bucket *next;
    uint64_t type, hash, size, depth, stack[2], counts[16];
};

// This process plays the part of a Go runtime.
struct runtime {
    uint32_t version;
    struct bucket *buckets;
    int64_t rate;
    uint32_t cycle, published, sweep;
};

static void free_reading(struct go_reading **reading)
{
    go_reading_free(*reading);
}
#define AUTO_READING CLEANUP(free_reading) struct go_reading

static struct go_reading *read_from(const struct runtime *runtime)
{
    struct go_reading *reading = NEW(struct go_reading);
    *reading = (struct go_reading){.pid = getpid(),
                                   .layout = {.buckets = (uintptr_t)&runtime->buckets,
                                              .rate = (uintptr_t)&runtime->rate,
                                              .cycle = (uintptr_t)&runtime->cycle,
                                              .sweep = (uintptr_t)&runtime->sweep,
                                              .version = runtime->version},
                                   .code_start = CODE_START,
                                   .code_size = CODE_SIZE,
                                   .code_offset = CODE_START,
                                   .max_stacks = 4};
    go_reading_run(reading);
    return reading;
}

static struct bucket new_bucket(uint64_t size)
{
    return (struct bucket){.type = 1, .size = size, .depth = 2, .stack = {0x1011, 0x1021}};
}

// Allocations and frees: those that are published, and those of each slot.
static int64_t held_objects(struct runtime runtime, const uint64_t counts[4][2])
{
    struct bucket bucket = new_bucket(8);
    for (size_t i = 0; i < 4; i++)
        memcpy(&bucket.counts[i * (runtime.version >= 27 ? 2 : 4)], counts[i], sizeof(*counts));
    runtime.buckets = &bucket;
    runtime.rate = 1;
    AUTO_READING *reading = read_from(&runtime);
    assert_int_equal(reading->stacks.count, 1);
    return reading->stacks.items[0].values[GO_HELD_OBJECTS];
}

static void each_version_has_its_own_format(UNUSED void **state)
{
    // In cycle 4, slot 2 has what the last collection found, and slot 0 what came since.
    static const uint64_t counts[4][2] = {{10, 10}, {40, 0}, {0, 0}, {30, 10}};
    const uint32_t versions[][2] = {{18, 4}, {19, 4 << 1 | 1}, {26, 4 << 1}, {27, 4 << 1}, {28, 4}};
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        struct runtime runtime = {
            .version = versions[i][0], .cycle = versions[i][1], .published = 4, .sweep = SWEPT};
        assert_int_equal(held_objects(runtime, counts), 20 + 40 / 2);
        runtime.sweep = 1;
        assert_int_equal(held_objects(runtime, counts), 0);
    }
}

static void frees_that_stay_after_they_are_published_count_once(UNUSED void **state)
{
    struct runtime runtime = {.version = 28, .cycle = 4, .published = 4, .sweep = SWEPT};
    assert_int_equal(held_objects(runtime, (const uint64_t[4][2]){{30, 10}, {0}, {0, 10}}), 20);
}

static void a_list_that_makes_no_sense_is_refused(UNUSED void **state)
{
    struct bucket spoilt[] = {new_bucket(8), new_bucket(8), new_bucket(8), new_bucket(8)};
    spoilt[0].next = &spoilt[0];
    spoilt[1].next = (struct bucket *)8;
    spoilt[2].depth = UINT64_MAX / 8;
    spoilt[3].type = 2;
    for (size_t i = 0; i < ARRAY_SIZE(spoilt); i++) {
        AUTO_READING *reading =
            read_from(&(struct runtime){.version = 26, .buckets = &spoilt[i], .rate = 1});
        assert_int_equal(reading->outcome, GO_UNSOUND);
    }
}

static void absurd_counts_are_bounded_and_foreign_frames_cut(UNUSED void **state)
{
    struct bucket bucket = new_bucket(UINT32_MAX);
    bucket.counts[0] = UINT64_MAX;
    bucket.stack[1] = CODE_START + CODE_SIZE + 1;
    AUTO_READING *reading =
        read_from(&(struct runtime){.version = 26, .buckets = &bucket, .rate = INT64_MAX});
    const struct go_heap_stack *stack = &reading->stacks.items[0];
    assert_in_range(stack->values[GO_HELD_BYTES], 1, 1ULL << 44);
    assert_true(stack->is_cut && stack->depth == 1 && reading->frames.items[0] == 0x10);
}

static void garbage_does_not_crowd_out_what_is_held(UNUSED void **state)
{
    struct bucket buckets[10];
    for (size_t i = 0; i < ARRAY_SIZE(buckets); i++) {
        buckets[i] = new_bucket(1);
        buckets[i].next = i ? &buckets[i - 1] : NULL;
        buckets[i].counts[0] = i == 5 ? 1 : 100;
        buckets[i].counts[1] = i == 5 ? 0 : 100;
    }
    AUTO_READING *reading =
        read_from(&(struct runtime){.version = 26, .buckets = &buckets[9], .rate = 1});
    assert_int_equal(reading->stacks.count, 4);
    assert_int_equal(reading->rest[GO_HELD_BYTES], 0);
    assert_int_equal(reading->rest[GO_NEW_BYTES], 600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_version_has_its_own_format),
        cmocka_unit_test(frees_that_stay_after_they_are_published_count_once),
        cmocka_unit_test(a_list_that_makes_no_sense_is_refused),
        cmocka_unit_test(absurd_counts_are_bounded_and_foreign_frames_cut),
        cmocka_unit_test(garbage_does_not_crowd_out_what_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
