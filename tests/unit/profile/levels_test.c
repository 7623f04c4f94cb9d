#include "unit.h"

#include "memory_example.h"
#include "profile/fold.h"
#include "profile/merge.h"
#include "profile/peaks.h"
#include "profile/pprof.h"

#define AUTO_PROFILE CLEANUP(profile_freep) struct profile

// One function of one process, which allocated all that it holds in this time.
static struct profile *holding(const char *host, int64_t pid, const char *function, int64_t since,
                               int64_t until, int64_t bytes)
{
    struct profile *profile = memory_profile(KIND_MEMORY, since, until);
    memory_add(profile, (struct memory_sample){host, function, function, pid, bytes, bytes});
    return profile;
}

// Takes over the sources. The result has been through a file.
static struct profile *merge_all(struct profile **sources, size_t count,
                                 const struct merge_options *options)
{
    CLEANUP(merger_freep) struct merger *merger = merger_new(options);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(merger_add(merger, sources[i], NULL), 0);
        profile_free(sources[i]);
    }
    AUTO_PROFILE *merged = merger_finish(merger);
    AUTO_BUFFER bytes = {0};
    pprof_encode(merged, false, &bytes);
    return pprof_decode(bytes.data, bytes.size, NULL);
}

static struct profile *merge(struct profile *a, struct profile *b)
{
    return merge_all((struct profile *[]){a, b}, 2, NULL);
}

static void what_was_allocated_adds_up_and_what_is_held_is_the_latest(UNUSED void **state)
{
    AUTO_PROFILE *sum =
        merge(holding("a", 2, "late", 11000, 21000, 5), holding("a", 1, "early", 1000, 11000, 70));
    assert_int_equal(memory_allocated(sum, NULL), 75);
    assert_int_equal(memory_held(sum, "late"), 5);
    assert_int_equal(memory_held(sum, NULL), 5);
}

static void a_stack_that_was_only_held_earlier_leaves_no_trace(UNUSED void **state)
{
    struct profile *early = memory_profile(KIND_MEMORY, 1000, 2000);
    memory_add(early, (struct memory_sample){.host = "a", .function = "gone", .held = 9});
    AUTO_PROFILE *sum = merge(early, holding("a", 1, "late", 2000, 3000, 5));
    assert_int_equal(profile_sample_count(sum), 1);
    assert_int_equal(intern_find(&sum->strings, "gone", 4), INTERN_NONE);
}

static void hosts_and_processes_that_were_recorded_side_by_side_add_up(UNUSED void **state)
{
    AUTO_PROFILE *hosts =
        merge(holding("a", 1, "f", 1000, 2000, 1), holding("b", 1, "f", 5000, 6000, 2));
    assert_int_equal(memory_held(hosts, NULL), 3);
    AUTO_PROFILE *processes =
        merge(holding("a", 1, "f", 1000, 9000, 1), holding("a", 2, "f", 1100, 9100, 2));
    assert_int_equal(memory_held(processes, NULL), 3);
    AUTO_PROFILE *one =
        merge(holding("a", 1, "f", 1000, 9000, 1), holding("a", 1, "g", 1100, 9100, 2));
    assert_int_equal(memory_held(one, NULL), 2);
}

static void a_recorder_follows_one_that_it_barely_overlaps(UNUSED void **state)
{
    AUTO_PROFILE *sum =
        merge(holding("a", 1, "f", 1000, 11000, 1), holding("a", 2, "f", 10700, 20000, 2));
    assert_int_equal(memory_held(sum, NULL), 2);
}

static void an_empty_profile_says_that_its_own_host_holds_nothing(UNUSED void **state)
{
    struct profile *empty = memory_profile(KIND_MEMORY, 2000, 3000);
    levels_name_origin(empty, "a", NULL);
    AUTO_PROFILE *sum = merge(
        empty, merge(holding("a", 1, "f", 1000, 2000, 1), holding("b", 1, "f", 1000, 2000, 2)));
    assert_int_equal(memory_held(sum, NULL), 2);
}

static struct profile *holding_of(const char *targets, int64_t pid, int64_t since, int64_t bytes)
{
    struct profile *profile = holding("a", pid, "f", since, since + 1000, bytes);
    levels_name_origin(profile, "a", targets);
    return profile;
}

static void a_recording_of_some_targets_replaces_only_their_own_levels(UNUSED void **state)
{
    struct profile *two = merge(holding_of("x", 1, 1000, 1), holding_of("y", 2, 5000, 2));
    assert_int_equal(memory_held(two, NULL), 3);
    struct profile *again = merge(holding_of("x", 3, 7000, 4), two);
    assert_int_equal(memory_held(again, NULL), 6);
    struct profile *host = merge(again, holding_of(NULL, 4, 9000, 8));
    assert_int_equal(memory_held(host, NULL), 8);
    struct profile *other = merge(host, holding_of("x", 5, 11000, 16));
    assert_int_equal(memory_held(other, NULL), 24);
    AUTO_PROFILE *same = merge(other, holding_of("z", 4, 13000, 32));
    assert_int_equal(memory_held(same, NULL), 48);
}

static bool is_pid_one(const struct profile *source, size_t sample, UNUSED void *context)
{
    return profile_find_label(source, profile_sample(source, sample)->labels, "pid")->number == 1;
}

static void a_filter_does_not_bring_an_ended_process_back(UNUSED void **state)
{
    struct profile *both[] = {holding("a", 1, "f", 1000, 2000, 7),
                              holding("a", 2, "f", 2000, 3000, 2)};
    AUTO_PROFILE *part = merge_all(both, 2, &(struct merge_options){.keep_sample = is_pid_one});
    assert_int_equal(memory_allocated(part, NULL), 7);
    assert_int_equal(memory_held(part, NULL), 0);
}

static void a_merged_file_knows_its_time_across_gaps_and_without_labels(UNUSED void **state)
{
    struct profile *ends[] = {holding("secret", 1, "f", 1000, 2000, 1),
                              holding("secret", 1, "f", 90000, 91000, 2)};
    struct profile *bare =
        merge_all(ends, 2, &(struct merge_options){.kept_labels = (const char *[]){NULL}});
    assert_int_equal(levels_time(bare), 91 * SECOND);
    for (size_t id = 0; id < intern_count(&bare->strings); id++)
        assert_null(strstr(profile_string(bare, id), "secret"));
    AUTO_PROFILE *sum = merge(bare, holding("secret", 1, "f", 50000, 51000, 4));
    assert_int_equal(memory_held(sum, NULL), 2);
}

static void a_series_goes_by_its_order_whatever_the_clock_and_the_name(UNUSED void **state)
{
    AUTO_PROFILE *first = holding("old", 1, "f", 9000, 10000, 1);
    AUTO_PROFILE *second = holding("new", 1, "f", 1000, 2000, 2);
    CLEANUP(merger_freep) struct merger *merger = merger_new(NULL);
    for (int twin = 0; twin < 2; twin++) {
        merger_start_series(merger);
        merger_add(merger, first, NULL);
        merger_add(merger, second, NULL);
    }
    AUTO_PROFILE *sum = merger_finish(merger);
    assert_int_equal(memory_held(sum, NULL), 4);
}

static void each_side_of_a_difference_has_its_own_latest(UNUSED void **state)
{
    CLEANUP(merger_freep) struct merger *merger = merger_new(NULL);
    for (int64_t i = 1; i <= 4; i++) {
        AUTO_PROFILE *profile = holding("a", 1, "f", 1000 * i, 1000 * (i + 1), i * i);
        (i > 2 ? merger_add : merger_subtract)(merger, profile, NULL);
    }
    AUTO_PROFILE *difference = merger_finish(merger);
    AUTO_PROFILE *copy = profile_copy(difference, NULL);
    assert_int_equal(memory_held(copy, NULL), 16 - 4);
    assert_int_equal(memory_allocated(copy, NULL), 16 + 9 - 4 - 1);
}

static void kills_and_levels_of_unknown_origin_add_up(UNUSED void **state)
{
    struct profile *kills[2];
    for (int64_t i = 0; i < 2; i++) {
        kills[i] = memory_profile(KIND_OOM, 1000 + 5000 * i, 1001 + 5000 * i);
        memory_add(kills[i], (struct memory_sample){"a", "s", "f", .pid = i + 1, .held = 3});
    }
    AUTO_PROFILE *killed = merge(kills[0], kills[1]);
    assert_int_equal(memory_held(killed, NULL), 6);
    struct profile *foreign =
        merge(holding(NULL, 0, "f", 1000, 1000, 1), holding(NULL, 0, "f", 5000, 5000, 2));
    AUTO_PROFILE *mixed = merge(merge(foreign, holding("a", 1, "f", 1000, 2000, 10)),
                                holding("a", 1, "f", 8000, 9000, 20));
    assert_int_equal(memory_held(mixed, NULL), 23);
}

// ---- Any order and grouping ----

static const char *const HOSTS[] = {"a", "b", "c"};
static const char *const FUNCTIONS[] = {"f", "g"};
#define PIDS 3
#define MAX_RECORDINGS 12

struct recording {
    size_t host;
    int64_t since, until;
    int64_t held[PIDS][ARRAY_SIZE(FUNCTIONS)];
};

// They begin and end on a grid, so that they either meet, are apart, or overlap well.
static struct recording random_recording(uint64_t *seed)
{
    struct recording made = {.host = next_random(seed) % ARRAY_SIZE(HOSTS),
                             .since = 10000 * (int64_t)(1 + next_random(seed) % 5)};
    made.until = made.since + 10000 * (int64_t)(1 + next_random(seed) % 3);
    for (size_t pid = 0; pid < PIDS; pid++) {
        for (size_t i = 0; i < ARRAY_SIZE(FUNCTIONS); i++)
            made.held[pid][i] = next_random(seed) % 3 ? 0 : 1 + (int64_t)(next_random(seed) % 1000);
    }
    return made;
}

static struct profile *profile_of(const struct recording *recording)
{
    struct profile *profile = memory_profile(KIND_HEAP, recording->since, recording->until);
    for (int64_t pid = 0; pid < PIDS; pid++) {
        for (size_t i = 0; i < ARRAY_SIZE(FUNCTIONS); i++) {
            int64_t held = recording->held[pid][i];
            if (held)
                memory_add(profile, (struct memory_sample){HOSTS[recording->host], NULL,
                                                           FUNCTIONS[i], pid + 1, 2 * held, held});
        }
    }
    levels_name_origin(profile, HOSTS[recording->host], NULL);
    return profile;
}

static bool stands(const struct recording *all, size_t count, const struct recording *one,
                   size_t pid)
{
    for (const struct recording *other = all; other < all + count; other++) {
        bool has_process = other->held[pid][0] || other->held[pid][1];
        if (other->host == one->host && other->until > one->until &&
            (other->since >= one->until || has_process))
            return false;
    }
    return true;
}

static void check_sums(const struct profile *merged, const struct recording *all, size_t count)
{
    for (size_t cell = 0; cell < ARRAY_SIZE(HOSTS) * PIDS * ARRAY_SIZE(FUNCTIONS); cell++) {
        size_t function = cell % ARRAY_SIZE(FUNCTIONS), pid = cell / ARRAY_SIZE(FUNCTIONS) % PIDS;
        size_t host = cell / ARRAY_SIZE(FUNCTIONS) / PIDS;
        int64_t allocated = 0, held = 0;
        for (const struct recording *one = all; one < all + count; one++) {
            int64_t bytes = one->host == host ? one->held[pid][function] : 0;
            allocated += 2 * bytes;
            held += stands(all, count, one, pid) ? bytes : 0;
        }
        struct memory_sample sum =
            memory_sum(merged, (struct memory_sample){HOSTS[host], .function = FUNCTIONS[function],
                                                      .pid = (int64_t)pid + 1});
        assert_int_equal(sum.allocated, allocated);
        assert_int_equal(sum.held, held);
    }
}

static void any_order_and_grouping_gives_the_same_levels(UNUSED void **state)
{
    for (uint64_t round = 0; round < 500; round++) {
        uint64_t seed = round;
        size_t count = 1 + next_random(&seed) % MAX_RECORDINGS;
        struct recording all[MAX_RECORDINGS];
        struct profile *pool[MAX_RECORDINGS];
        for (size_t i = 0; i < count; i++) {
            all[i] = random_recording(&seed);
            pool[i] = profile_of(&all[i]);
        }
        size_t left = count;
        do {
            struct profile *group[MAX_RECORDINGS];
            size_t size = 1 + next_random(&seed) % left;
            for (size_t i = 0; i < size; i++) {
                size_t chosen = next_random(&seed) % left;
                group[i] = pool[chosen];
                pool[chosen] = pool[--left];
            }
            pool[left++] = merge_all(group, size, NULL);
        } while (left > 1);
        check_sums(pool[0], all, count);
        profile_free(pool[0]);
    }
}

// ---- What a store keeps ----

static void peaks_pass_from_file_to_file(UNUSED void **state)
{
    struct profile *parts[] = {holding("a", 1, "db two", 1000, 2000, 90),
                               holding("a", 1, "web", 2000, 3000, 40),
                               holding("a", 1, "web", 3000, 4000, 10)};
    CLEANUP(peaks_free) struct peaks seen = {0};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        peaks_add(&seen, parts[i]);
    AUTO_PROFILE *merged = merge_all(parts, ARRAY_SIZE(parts), NULL);
    peaks_describe(&seen, merged);
    CLEANUP(peaks_free) struct peaks read = {0};
    peaks_add(&read, merged);
    assert_int_equal(read.total, 90);
    assert_int_equal(read.of_services.items[intern_find(&read.services, "db two", 6)], 90);
    assert_int_equal(read.of_services.items[intern_find(&read.services, "web", 3)], 40);
    // A copy may be filtered, and so has none.
    AUTO_PROFILE *copy = profile_copy(merged, NULL);
    assert_false(profile_has_comment(copy, PEAKS_COMMENT "90"));
}

static void folding_keeps_a_stack_that_allocated_much_and_holds_nothing(UNUSED void **state)
{
    AUTO_PROFILE *profile = memory_profile(KIND_MEMORY, 1000, 2000);
    memory_add(profile, (struct memory_sample){.function = "churn", .allocated = 500});
    memory_add(profile, (struct memory_sample){.function = "cache", .held = 9000000});
    for (int i = 0; i < 100; i++)
        memory_add(profile,
                   (struct memory_sample){.function = "rare", .allocated = 1, .held = 900});
    profile_fold(profile, 20);
    assert_int_equal(memory_allocated(profile, "churn"), 500);
    assert_int_equal(memory_held(profile, "cache"), 9000000);
    assert_int_equal(memory_held(profile, NULL), 9090000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_allocated_adds_up_and_what_is_held_is_the_latest),
        cmocka_unit_test(a_stack_that_was_only_held_earlier_leaves_no_trace),
        cmocka_unit_test(hosts_and_processes_that_were_recorded_side_by_side_add_up),
        cmocka_unit_test(a_recorder_follows_one_that_it_barely_overlaps),
        cmocka_unit_test(an_empty_profile_says_that_its_own_host_holds_nothing),
        cmocka_unit_test(a_recording_of_some_targets_replaces_only_their_own_levels),
        cmocka_unit_test(a_filter_does_not_bring_an_ended_process_back),
        cmocka_unit_test(a_merged_file_knows_its_time_across_gaps_and_without_labels),
        cmocka_unit_test(a_series_goes_by_its_order_whatever_the_clock_and_the_name),
        cmocka_unit_test(each_side_of_a_difference_has_its_own_latest),
        cmocka_unit_test(kills_and_levels_of_unknown_origin_add_up),
        cmocka_unit_test(any_order_and_grouping_gives_the_same_levels),
        cmocka_unit_test(peaks_pass_from_file_to_file),
        cmocka_unit_test(folding_keeps_a_stack_that_allocated_much_and_holds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
