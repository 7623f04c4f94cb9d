#include "scratch.h"

#include "output/store.h"
#include "output/store_read.h"
#include "profile/memory_example.h"
#include "profile/peaks.h"

#define MIDNIGHT (20000 * DAY)
#define AUTO_STORE CLEANUP(store_freep) struct store *

static struct profile *profile_at(enum profile_kind kind, uint64_t start, uint64_t duration)
{
    return memory_profile(kind, start / MILLISECOND, (start + duration) / MILLISECOND);
}

// Takes the profile.
static void add(struct store *store, enum profile_kind kind, struct profile *profile)
{
    assert_int_equal(store_add(store, kind, profile, false, NULL), 0);
    profile_free(profile);
}

// A thousand stacks take about 15 KiB. Each holds one byte.
static void add_bulk(struct store *store, enum profile_kind kind, uint64_t start, int stacks)
{
    struct profile *profile = profile_at(kind, start, HOUR);
    uint64_t seed = start + kind;
    for (int i = 0; i < stacks; i++) {
        char name[32];
        snprintf(name, sizeof(name), "%llx", (unsigned long long)next_random(&seed));
        memory_add(profile, (struct memory_sample){"a", "s", name, .allocated = 1, .held = 1});
    }
    add(store, kind, profile);
}

struct contents {
    size_t files, folded;
    int64_t allocated, last_held, peak;
};

static int look_at(const struct profile *profile, UNUSED const struct store_entry *entry,
                   void *context, UNUSED struct error *error)
{
    struct contents *contents = context;
    CLEANUP(peaks_free) struct peaks peaks = {0};
    peaks_add(&peaks, profile);
    contents->files++;
    contents->folded += profile_has_comment(profile, PROFILE_FOLDED_COMMENT);
    contents->allocated += memory_allocated(profile, NULL);
    contents->last_held = memory_held(profile, NULL);
    contents->peak = MAX(contents->peak, peaks.total);
    return 0;
}

static struct contents contents_of(const char *directory, enum profile_kind kind)
{
    struct contents contents = {0};
    assert_true(
        store_read(directory, (struct store_query){.kind = kind}, look_at, &contents, NULL) >= 0);
    return contents;
}

// Profiles age by the CPU profiles that follow them.
static void compact_after(struct store *store, uint64_t start, uint64_t time)
{
    add(store, KIND_CPU, profile_at(KIND_CPU, start, time));
    while (store_compact(store, start + time, false, NULL, NULL, NULL) > 0)
        continue;
}

static void merged_files_keep_the_last_level_and_the_peak_and_kills_stay_apart(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    for (int64_t i = 0; i < 24; i++) {
        uint64_t start = MIDNIGHT + i * 10 * SECOND;
        struct profile *profile = profile_at(KIND_MEMORY, start, 10 * SECOND);
        memory_add(profile, (struct memory_sample){"a", "s", "f", 1 + i, 5, i == 8 ? 900 : 10 + i});
        add(store, KIND_MEMORY, profile);
        if (i != 8 && i != 9)
            continue;
        profile = profile_at(KIND_OOM, start, MILLISECOND);
        memory_add(profile, (struct memory_sample){"a", "s", "f", 1 + i, .held = 1000});
        add(store, KIND_OOM, profile);
    }
    const uint64_t ages[] = {2 * HOUR, 6 * HOUR, DAY};
    uint64_t now = MIDNIGHT + 4 * MINUTE;
    for (size_t i = 0; i < ARRAY_SIZE(ages); now += ages[i++]) {
        compact_after(store, now, ages[i]);
        struct contents memory = contents_of(*state, KIND_MEMORY);
        assert_int_equal(memory.files, i ? 1 : 4);
        assert_int_equal(memory.allocated, 24 * 5);
        assert_int_equal(memory.last_held, 10 + 23);
        assert_int_equal(memory.peak, 900);
        assert_int_equal(contents_of(*state, KIND_OOM).files, 2);
    }
}

static void each_kind_becomes_one_file_for_a_step_as_time_passes(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    uint64_t now = MIDNIGHT;
    for (; now < MIDNIGHT + MINUTE; now += 10 * SECOND) {
        add(store, KIND_CPU, profile_at(KIND_CPU, now, 10 * SECOND));
        add(store, KIND_MEMORY, profile_at(KIND_MEMORY, now, 10 * SECOND));
    }
    compact_after(store, now, HOUR);
    for (now += HOUR; now < MIDNIGHT + HOUR + 2 * MINUTE; now += 20 * SECOND)
        compact_after(store, now, 20 * SECOND);
    assert_int_equal(contents_of(*state, KIND_MEMORY).files, 1);
}

static void run_hours(struct store *store, struct store_limits limits, int hours, int cpu_stacks,
                      int memory_stacks)
{
    for (uint64_t now = MIDNIGHT; now < MIDNIGHT + hours * HOUR;) {
        add_bulk(store, KIND_CPU, now, cpu_stacks);
        add_bulk(store, KIND_MEMORY, now, memory_stacks);
        if (now == MIDNIGHT)
            add_bulk(store, KIND_OOM, now, 3000);
        now += HOUR;
        while (store_fold(store, limits, now, false, NULL, NULL, NULL) > 0)
            continue;
        store_prune(store, limits, now, false);
    }
}

static void memory_gives_up_detail_before_cpu_does(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    run_hours(store, (struct store_limits){.max_size = 2 * MIB, .max_age = 7 * DAY}, 20, 3000,
              4000);
    assert_int_equal(contents_of(*state, KIND_CPU).folded, 0);
    struct contents memory = contents_of(*state, KIND_MEMORY);
    assert_int_equal(memory.files, 20);
    assert_true(memory.folded > 0);
    struct contents kills = contents_of(*state, KIND_OOM);
    assert_int_equal(kills.files, 1);
    assert_int_equal(kills.folded, 0);
}

static void memory_over_its_part_is_deleted_first_but_not_a_kill(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    add_bulk(store, KIND_OOM, MIDNIGHT, 1);
    for (uint64_t hour = 0; hour < 20; hour++) {
        add_bulk(store, KIND_CPU, MIDNIGHT + hour * HOUR, 1);
        add_bulk(store, KIND_MEMORY, MIDNIGHT + hour * HOUR, 1);
    }
    uint64_t file_size = store_stats(store).bytes / 41;
    struct store_limits limits = {.max_size = 31 * file_size, .max_age = 7 * DAY};
    store_prune(store, limits, MIDNIGHT + DAY, false);
    assert_int_equal(contents_of(*state, KIND_CPU).files, 20);
    assert_int_equal(contents_of(*state, KIND_MEMORY).files, 10);
    assert_int_equal(contents_of(*state, KIND_OOM).files, 1);
    limits.max_size = 16 * file_size;
    store_prune(store, limits, MIDNIGHT + DAY, false);
    assert_in_range(contents_of(*state, KIND_CPU).files, 12, 13);
    assert_in_range(contents_of(*state, KIND_MEMORY).files, 3, 4);
}

static void memory_has_the_room_that_cpu_leaves(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    run_hours(store, (struct store_limits){.max_size = 2 * MIB, .max_age = 7 * DAY}, 25, 1, 4000);
    struct contents memory = contents_of(*state, KIND_MEMORY);
    assert_int_equal(memory.files, 25);
    assert_int_equal(memory.allocated, 25 * 4000);
    assert_in_range(memory.folded, 1, 20);
}

static void a_folded_file_has_the_last_level_and_the_peak(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    const int stacks[] = {3000, 9000, 2000};
    for (size_t i = 0; i < ARRAY_SIZE(stacks); i++)
        add_bulk(store, KIND_MEMORY, MIDNIGHT + i * SECOND, stacks[i]);
    add_bulk(store, KIND_HEAP, MIDNIGHT + HOUR, 6000);
    struct store_limits limits = {.max_size = store_stats(store).bytes, .max_age = 7 * DAY};
    assert_int_equal(store_fold(store, limits, MIDNIGHT + 2 * HOUR, false, NULL, NULL, NULL), 1);
    struct contents memory = contents_of(*state, KIND_MEMORY);
    assert_int_equal(memory.files, 1);
    assert_int_equal(memory.folded, 1);
    assert_int_equal(memory.allocated, 14000);
    assert_int_equal(memory.last_held, 2000);
    assert_int_equal(memory.peak, 9000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(merged_files_keep_the_last_level_and_the_peak_and_kills_stay_apart),
        scratch_test(each_kind_becomes_one_file_for_a_step_as_time_passes),
        scratch_test(memory_gives_up_detail_before_cpu_does),
        scratch_test(memory_over_its_part_is_deleted_first_but_not_a_kill),
        scratch_test(memory_has_the_room_that_cpu_leaves),
        scratch_test(a_folded_file_has_the_last_level_and_the_peak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
