#include "scratch.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "output/store.h"
#include "output/store_read.h"

#define MIDNIGHT (20000 * DAY)
#define INTERVAL (10 * SECOND)
#define NO_LIMITS ((struct store_limits){UINT64_MAX, UINT64_MAX, 0})
#define AUTO_STORE CLEANUP(store_freep) struct store *

static int add_lasting(struct store *store, enum profile_kind kind, uint64_t start,
                       uint64_t duration, bool waits)
{
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile->time_nanos = start;
    profile->duration_nanos = duration;
    uint32_t location = profile_add_named_location(profile, "work");
    struct profile_label pid = {.key = profile_add_string(profile, "pid"), .number = start % 997};
    struct profile_sample sample = {profile_add_stack(profile, &location, 1),
                                    profile_add_label_set(profile, &pid, 1)};
    profile_add_sample(profile, sample, &(int64_t){1});
    struct error error;
    return store_add(store, kind, profile, waits, &error);
}

static int try_add(struct store *store, enum profile_kind kind, uint64_t start, bool waits)
{
    return add_lasting(store, kind, start, INTERVAL, waits);
}

// Makes the profiles so far as old as the clock says. It waits, and so is never merged.
static void record_a_year(struct store *store)
{
    assert_int_equal(add_lasting(store, KIND_CPU, MIDNIGHT + 30 * DAY, 365 * DAY, true), 0);
}

static void add(struct store *store, uint64_t start, bool waits)
{
    assert_int_equal(try_add(store, KIND_CPU, start, waits), 0);
}

static int add_up(const struct profile *profile, UNUSED const struct store_entry *entry, void *sum,
                  UNUSED struct error *error)
{
    VEC_FOREACH (value, &profile->values)
        *(int64_t *)sum += *value;
    return 0;
}

static int64_t total(const char *directory, struct store_query query)
{
    int64_t sum = 0;
    struct error error;
    assert_true(store_read(directory, query, add_up, &sum, &error) >= 0);
    return sum;
}
#define TOTAL(directory)                                                                           \
    total(directory, (struct store_query){.kind = KIND_CPU, .until = MIDNIGHT + 30 * DAY})

static size_t files_on_disk(const char *directory)
{
    AUTO_FREE store_entries entries = {0};
    assert_int_equal(store_scan(directory, &entries, NULL), 0);
    return entries.count;
}

static void compact_all(struct store *store, uint64_t now)
{
    struct error error;
    for (int rounds = 0; store_compact(store, now, true, NULL, NULL, &error) > 0; rounds++)
        assert_true(rounds < 1000);
}

static void names_are_those_of_format_version_1(UNUSED void **state)
{
    const char *name = "off-cpu_20241004T000001.250Z_60000ms_7-12_1m.pb.gz";
    struct store_entry entry;
    assert_true(store_entry_parse(name, &entry));
    assert_int_equal(entry.kind, KIND_OFF_CPU);
    assert_int_equal(entry.start, MIDNIGHT + 1250 * MILLISECOND);
    assert_int_equal(entry.duration, MINUTE);
    assert_int_equal(entry.first * 100 + entry.last, 712);
    assert_int_equal(entry.step, MINUTE);
    const char *const foreign[] = {
        "cpu.pb.gz",
        "cpu_20241004T000001.250Z_1ms_7-7_raw.pb.gz.bak",
        "gpu_20241004T000001.250Z_1ms_7-7_raw.pb.gz",
        "cpu_20241004T000001.250Z_1ms_8-7_raw.pb.gz",
        "cpu_20241004T000001.250Z_-1ms_7-7_raw.pb.gz",
        "cpu_99991004T000001.250Z_1ms_7-7_raw.pb.gz",
    };
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
        assert_false(store_entry_parse(foreign[i], &entry));
}

static void a_settled_profile_waits_no_more_after_a_restart(void **state)
{
    AUTO_FREE store_entries waiting = {0};
    for (size_t left = 3; left > 0; left--) {
        AUTO_STORE store = store_open(*state, NULL);
        for (int i = 0; left == 3 && i < 3; i++)
            add(store, MIDNIGHT + i * INTERVAL, true);
        store_list_waiting(store, &waiting);
        assert_int_equal(waiting.count, left);
        assert_int_equal(waiting.items[0].first, 4 - left);
        assert_int_equal(store_settle(store, &waiting.items[0], NULL, NULL), 0);
        assert_int_equal(store_stats(store).waiting_files, left - 1);
        assert_int_equal(TOTAL(*state), 3);
    }
}

static void profiles_are_merged_as_they_age_and_keep_their_totals(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    for (int i = 0; i < 24; i++) {
        uint64_t start = MIDNIGHT + 49 * MINUTE + i * INTERVAL;
        add(store, start, false);
        assert_int_equal(try_add(store, KIND_OFF_CPU, start, false), 0);
    }
    record_a_year(store);
    const uint64_t ages[] = {HOUR, 2 * HOUR, 7 * HOUR, 25 * HOUR}, files[] = {24, 4, 2, 1};
    for (size_t i = 0; i < ARRAY_SIZE(ages); i++) {
        compact_all(store, MIDNIGHT + ages[i]);
        assert_int_equal(files_on_disk(*state), 2 * files[i] + 1);
        assert_int_equal(TOTAL(*state), 24);
        assert_int_equal(total(*state, (struct store_query){.kind = KIND_OFF_CPU}), 24);
        struct store_query minute = {
            .kind = KIND_CPU, .since = MIDNIGHT + 50 * MINUTE, .until = MIDNIGHT + 51 * MINUTE};
        assert_int_equal(total(*state, minute), ((int[]){6, 6, 18, 24})[i]);
    }
}

static void waiting_and_damaged_files_are_not_merged(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    for (int i = 0; i < 8; i++)
        add(store, MIDNIGHT + i * INTERVAL, i == 2);
    scratch_write(*state, "v1/cpu_20241004T000050.000Z_10000ms_6-6_raw.pb.gz", "\x1f\x8b rotten");
    record_a_year(store);
    compact_all(store, MIDNIGHT + 2 * DAY);
    assert_int_equal(files_on_disk(*state), 5 + 1);
    assert_int_equal(store_stats(store).waiting_files, 1 + 1);
    assert_int_equal(TOTAL(*state), 7);
}

static void a_clock_that_steps_back_loses_nothing(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    uint64_t seed = 1;
    for (int i = 0; i < 60; i++) {
        uint64_t start = MIDNIGHT + next_random(&seed) % 4 * 20 * MINUTE;
        assert_int_equal(add_lasting(store, KIND_CPU, start, HOUR, false), 0);
        compact_all(store, MIDNIGHT + next_random(&seed) % 30 * HOUR);
        assert_int_equal(TOTAL(*state), i + 1);
    }
}

static void retention_takes_the_oldest_and_only_its_own(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    const char *const foreign[] = {"mine.pb.gz", "v1/mine.pb.gz", "v1/waiting/notes"};
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
        scratch_write(*state, foreign[i], "keep");
    add(store, MIDNIGHT + 1000 * DAY, false);
    for (int i = 0; i < 10; i++)
        assert_int_equal(add_lasting(store, KIND_CPU, MIDNIGHT + i * HOUR, HOUR, i < 2), 0);

    struct store_limits limits = NO_LIMITS;
    limits.max_age = 8 * HOUR;
    assert_int_equal(store_prune(store, limits, MIDNIGHT + 10 * HOUR, true), STORE_HAS_ROOM);
    assert_int_equal(files_on_disk(*state), 9);
    assert_int_equal(store_stats(store).expired_waiting, 1);
    limits.max_size = store_stats(store).bytes / 2;
    assert_int_equal(store_prune(store, limits, 0, true), STORE_AT_MAX_SIZE);
    assert_int_equal(
        total(*state, (struct store_query){.kind = KIND_CPU, .since = MIDNIGHT + 7 * HOUR}), 3);
    assert_int_equal(files_on_disk(*state), 4);
    assert_int_equal(store_stats(store).waiting_files, 1); // it is the oldest, and goes last
    limits.max_size = 1;
    assert_int_equal(store_prune(store, limits, 0, true), STORE_AT_MAX_SIZE);
    assert_int_equal(files_on_disk(*state), 1);
    assert_int_equal(store_stats(store).expired_waiting, 2);

    AUTO_CLOSE int directory = open(*state, O_PATH);
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
        assert_int_equal(faccessat(directory, foreign[i], F_OK, 0), 0);
}

static void no_jump_of_the_clock_ages_a_profile(void **state)
{
    struct store_limits limits = NO_LIMITS;
    limits.max_age = HOUR;
    uint64_t seed = 5;
    for (size_t count = 1; count <= 40; count++) {
        AUTO_STORE store = store_open(*state, NULL);
        uint64_t now = MIDNIGHT - 9000 * DAY + next_random(&seed) % 20000 * DAY;
        add(store, now, false);
        store_prune(store, limits, now + INTERVAL, true);
        compact_all(store, now + INTERVAL);
        assert_int_equal(files_on_disk(*state), count);
    }
}

static void a_disk_that_the_store_cannot_relieve_costs_it_nothing(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    for (int i = 0; i < 5; i++)
        add(store, MIDNIGHT + i * INTERVAL, false);
    struct store_limits limits = NO_LIMITS;
    limits.min_free = INT64_MAX;
    assert_int_equal(store_prune(store, limits, MIDNIGHT, true), STORE_UNDER_MIN_FREE);
    assert_int_equal(files_on_disk(*state), 5);
}

static void a_refused_copy_is_not_read_twice_and_goes_with_its_profile(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    add(store, MIDNIGHT, true);
    AUTO_FREE store_entries waiting = {0};
    store_list_waiting(store, &waiting);
    AUTO_BUFFER unsent = {0};
    assert_int_equal(store_load_unsent(store, waiting.items, &unsent), 0);
    assert_int_equal(store_settle(store, waiting.items, &unsent, NULL), 0);
    assert_int_equal(TOTAL(*state), 1);
    record_a_year(store);
    assert_int_equal(store_stats(store).refused_files, 1);

    struct store_limits limits = NO_LIMITS;
    limits.max_age = DAY;
    store_prune(store, limits, MIDNIGHT + 2 * DAY, true);
    assert_int_equal(store_stats(store).refused_files, 0);
    assert_int_equal(store_stats(store).expired_waiting, 1);
}

static void what_cannot_be_written_is_bounded_and_written_later_in_order(void **state)
{
    AUTO_FREE char *directory = xasprintf("%s/store", (char *)*state);
    AUTO_STORE store = store_open(directory, NULL);
    assert_int_equal(scratch_remove(&(void *){xstrdup(directory)}), 0);
    scratch_write(*state, "store", "in the way");
    for (int i = 0; i < 2100; i++)
        assert_int_equal(try_add(store, KIND_CPU, MIDNIGHT + i * INTERVAL, i < 3), -ENOTDIR);
    struct store_stats stats = store_stats(store);
    assert_int_equal(stats.unwritten_files, 2048);
    assert_int_equal(stats.lost, 2100 - 2048);
    assert_int_equal(stats.waiting_files, 3);

    assert_int_equal(unlink(directory), 0);
    add(store, MIDNIGHT + DAY, false);
    assert_int_equal(store_stats(store).unwritten_files, 0);
    assert_int_equal(store_stats(store).waiting_files, 3);
    assert_int_equal(TOTAL(directory), 2049);
}

static void a_disk_that_stays_full_trades_old_profiles_for_new_ones(void **state)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        print_message("mounting a small disk needs root\n");
        skip();
    }
    assert_int_equal(mount("tmpfs", *state, "tmpfs", 0, "size=400k,mode=700"), 0);
    AUTO_STORE store = store_open(*state, NULL);
    for (uint64_t i = 0; i < 400; i++) {
        try_add(store, KIND_CPU, MIDNIGHT + i * INTERVAL, i < 5);
        store_prune(store, NO_LIMITS, MIDNIGHT, true);
        if (store_stats(store).write_failures < 60)
            assert_int_equal(store_stats(store).expired, 0);
    }
    struct store_stats stats = store_stats(store);
    assert_int_equal(umount2(*state, MNT_DETACH), 0);
    assert_in_range(stats.unwritten_files, 1, 60);
    assert_int_equal(stats.lost, 0);
    assert_int_equal(stats.waiting_files, 5);
}

static void a_deleted_store_comes_back(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    add(store, MIDNIGHT, true);
    assert_int_equal(scratch_remove(&(void *){xstrdup(*state)}), 0);
    add(store, MIDNIGHT + INTERVAL, false);
    assert_int_equal(store_stats(store).files, 1);
    assert_int_equal(TOTAL(*state), 1);
}

_Noreturn static void write_and_merge_for_ever(const char *directory, _Atomic int64_t *written)
{
    struct error error;
    struct store *store = store_open(directory, &error);
    store_entries waiting = {0};
    // They last long, so that each makes those before it old enough to merge.
    while (store && add_lasting(store, KIND_CPU, MIDNIGHT + *written * 20 * SECOND, 10 * MINUTE,
                                true) == 0) {
        ++*written;
        store_list_waiting(store, &waiting);
        VEC_FOREACH (entry, &waiting)
            store_settle(store, entry, NULL, &error);
        uint64_t now = MIDNIGHT + *written * 20 * SECOND + 6 * HOUR - 2 * MINUTE;
        while (*written % 5 == 0 && store_compact(store, now, true, NULL, NULL, &error) > 0)
            continue;
    }
    _exit(1);
}

static void readers_count_each_interval_once_whenever_the_writer_is_killed(void **state)
{
    _Atomic int64_t *written =
        mmap(NULL, sizeof(*written), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    store_free(store_open(*state, NULL));
    uint64_t seed = 7;
    for (int kills = 0; kills < 100 || *written < 100; kills++) {
        pid_t writer = fork();
        if (writer == 0)
            write_and_merge_for_ever(*state, written);
        usleep(next_random(&seed) % 4000);
        int64_t before = *written, meanwhile = TOTAL(*state);
        kill(writer, SIGKILL);
        int status;
        waitpid(writer, &status, 0);
        assert_true(WIFSIGNALED(status));
        int64_t after = TOTAL(*state);
        assert_in_range(meanwhile, before, after);
        assert_in_range(after, *written, *written + 1);
        *written = after;
    }
    store_free(store_open(*state, NULL));
    AUTO_FREE store_entries listed = {0};
    assert_int_equal(store_list(*state, (struct store_query){.kind = KIND_CPU}, &listed, NULL), 0);
    assert_int_equal(files_on_disk(*state), listed.count);
}

static void add_traced(struct store *store, uint64_t start, size_t count)
{
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile->time_nanos = start;
    profile->duration_nanos = INTERVAL;
    string_id mark = profile_add_string(profile, PROFILE_PROGRAM_LABEL_UNIT),
              text = profile_add_string(profile, "x");
    for (uint64_t seed = start; count--;) {
        AUTO_FREE char *id =
            xasprintf("%016zx%016zx", next_random(&seed) * seed, next_random(&seed) * seed);
        struct profile_label labels[] = {
            {.key = profile_add_string(profile, "trace_id"),
             .text = profile_add_string(profile, id)},
            {.key = profile_add_string(profile, "route"), .text = text, .unit = mark},
            {.key = profile_add_string(profile, "service_version"), .text = text, .unit = mark}};
        struct profile_sample sample = {profile_add_stack(profile, NULL, 0),
                                        profile_add_label_set(profile, labels, ARRAY_SIZE(labels))};
        profile_add_sample(profile, sample, &(int64_t){1});
    }
    assert_int_equal(store_add(store, KIND_CPU, profile, false, NULL), 0);
}

static int count_labels(const struct profile *profile, UNUSED const struct store_entry *entry,
                        void *sum, UNUSED struct error *error)
{
    for (size_t i = 0, count; i < profile_sample_count(profile); i++) {
        profile_labels(profile, profile_sample(profile, i)->labels, &count);
        *(int64_t *)sum += *profile_values(profile, i) * (int64_t)count;
    }
    return 0;
}

static void ids_last_six_hours_and_a_programs_labels_a_day_even_in_a_large_file(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    const int64_t large = 30000, small = 100;
    add_traced(store, MIDNIGHT, small);
    add_traced(store, MIDNIGHT + INTERVAL, large);
    record_a_year(store);
    const uint64_t ages[] = {5 * HOUR, 7 * HOUR, 26 * HOUR};
    for (size_t i = 0; i < ARRAY_SIZE(ages); i++) {
        compact_all(store, MIDNIGHT + ages[i]);
        int64_t labels = 0;
        struct store_query query = {.kind = KIND_CPU, .until = MIDNIGHT + DAY};
        assert_true(store_read(*state, query, count_labels, &labels, NULL) > 0);
        assert_int_equal(labels, (3 - i) * (large + small));
        assert_int_equal(TOTAL(*state), large + small);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_those_of_format_version_1),
        scratch_test(a_settled_profile_waits_no_more_after_a_restart),
        scratch_test(profiles_are_merged_as_they_age_and_keep_their_totals),
        scratch_test(waiting_and_damaged_files_are_not_merged),
        scratch_test(a_clock_that_steps_back_loses_nothing),
        scratch_test(retention_takes_the_oldest_and_only_its_own),
        scratch_test(no_jump_of_the_clock_ages_a_profile),
        scratch_test(a_disk_that_the_store_cannot_relieve_costs_it_nothing),
        scratch_test(a_refused_copy_is_not_read_twice_and_goes_with_its_profile),
        scratch_test(what_cannot_be_written_is_bounded_and_written_later_in_order),
        scratch_test(a_disk_that_stays_full_trades_old_profiles_for_new_ones),
        scratch_test(ids_last_six_hours_and_a_programs_labels_a_day_even_in_a_large_file),
        scratch_test(a_deleted_store_comes_back),
        scratch_test(readers_count_each_interval_once_whenever_the_writer_is_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
