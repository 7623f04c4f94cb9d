#include "scratch.h"

#include <sched.h>
#include <sys/mount.h>

#include "base/clock.h"
#include "output/store.h"
#include "output/store_read.h"

#define MIDNIGHT (20000 * DAY)
#define FUNCTIONS 300
#define DEPTH 30
// The least that a file is folded to.
#define SMALL (32 * KIB)
#define AUTO_STORE CLEANUP(store_freep) struct store *

struct shape {
    enum profile_kind kind;
    uint64_t start, duration;
    int stacks, services; // a thousand stacks take about 45 KiB
    bool waits;
};

// Each stack has one sample, and none is like another.
static void add(struct store *store, struct shape shape)
{
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile->time_nanos = shape.start;
    profile->duration_nanos = shape.duration;
    char name[32];
    for (int i = 0; i < FUNCTIONS; i++) {
        snprintf(name, sizeof(name), "function_%d", i);
        profile_add_named_location(profile, name);
    }
    uint64_t seed = shape.start;
    for (int i = 0; i < shape.stacks; i++) {
        uint32_t stack[DEPTH];
        for (size_t frame = 0; frame < DEPTH; frame++)
            stack[frame] = 1 + next_random(&seed) % FUNCTIONS;
        snprintf(name, sizeof(name), "%d", i % (shape.services ?: 2));
        struct profile_label service = {.key = profile_add_string(profile, PROFILE_SERVICE_LABEL),
                                        .text = profile_add_string(profile, name)};
        struct profile_sample sample = {profile_add_stack(profile, stack, DEPTH),
                                        profile_add_label_set(profile, &service, 1)};
        profile_add_sample(profile, sample, &(int64_t){1});
    }
    assert_int_equal(store_add(store, shape.kind, profile, shape.waits, NULL), 0);
}

struct contents {
    int64_t total, of_first_service;
    char files[64]; // oldest first: 'f' for one that is folded, else '-'
};

static int look_at(const struct profile *profile, UNUSED const struct store_entry *entry,
                   void *context, UNUSED struct error *error)
{
    struct contents *contents = context;
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        const struct profile_label *service =
            profile_find_label(profile, profile_sample(profile, i)->labels, PROFILE_SERVICE_LABEL);
        contents->total += *profile_values(profile, i);
        if (text_equal(profile_string(profile, service->text), "0"))
            contents->of_first_service += *profile_values(profile, i);
    }
    bool is_folded = profile_has_comment(profile, PROFILE_FOLDED_COMMENT);
    contents->files[strlen(contents->files)] = is_folded ? 'f' : '-';
    return 0;
}

static struct contents contents_of(const char *directory, enum profile_kind kind)
{
    struct contents contents = {0};
    assert_true(
        store_read(directory, (struct store_query){.kind = kind}, look_at, &contents, NULL) >= 0);
    return contents;
}

#define ASSERT_FILES(directory, expected)                                                          \
    do {                                                                                           \
        struct contents found = contents_of(directory, KIND_CPU);                                  \
        assert_string_equal(found.files, expected);                                                \
    } while (0)

static int fold_all(struct store *store, uint64_t max_size, uint64_t now)
{
    struct store_limits limits = {.max_size = max_size, .max_age = 7 * DAY};
    int rounds = 0, result;
    while ((result = store_fold(store, limits, now, true, NULL, NULL, NULL)) > 0)
        assert_true(++rounds < 100);
    assert_int_equal(result, 0);
    return rounds;
}

static void the_oldest_hours_lose_detail_and_none_is_deleted(void **state)
{
    const struct store_limits limits = {.max_size = 2 * MIB, .max_age = 7 * DAY};
    const int hours = 30, stacks = 1000;
    AUTO_STORE store = store_open(*state, NULL);
    for (uint64_t now = MIDNIGHT; now < MIDNIGHT + hours * HOUR;) {
        for (enum profile_kind kind = KIND_CPU; kind <= KIND_OFF_CPU; kind++)
            add(store, (struct shape){kind, now, HOUR, .stacks = stacks});
        now += HOUR;
        assert_int_equal(store_prune(store, limits, now, true), STORE_HAS_ROOM);
        while (store_compact(store, now, true, NULL, NULL, NULL) > 0)
            continue;
        if (store_stats(store).bytes < limits.max_size / 8 * 7)
            assert_int_equal(fold_all(store, limits.max_size, now), 0);
        fold_all(store, limits.max_size, now);
    }
    assert_in_range(store_stats(store).bytes, limits.max_size / 5 * 4, limits.max_size);
    for (enum profile_kind kind = KIND_CPU; kind <= KIND_OFF_CPU; kind++) {
        struct contents contents = contents_of(*state, kind);
        assert_int_equal(contents.total, hours * stacks);
        assert_int_equal(contents.of_first_service, hours * stacks / 2);
        size_t folded = strspn(contents.files, "f");
        assert_true(folded > 0);
        assert_int_equal(folded + strspn(contents.files + folded, "-"), hours);
    }
}

static void a_small_disk_costs_detail_before_it_costs_hours(void **state)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        print_message("mounting a small disk needs root\n");
        skip();
    }
    assert_int_equal(mount("tmpfs", *state, "tmpfs", 0, "size=3m,mode=700"), 0);
    struct store_limits limits = {.max_size = GIB, .max_age = 7 * DAY, .min_free = MIB};
    const int hours = 20, stacks = 3000;
    AUTO_STORE store = store_open(*state, NULL);
    uint64_t now = MIDNIGHT;
    while (now < MIDNIGHT + hours * HOUR) {
        add(store, (struct shape){.start = now, HOUR, stacks});
        now += HOUR;
        store_prune(store, limits, now, true);
        while (store_fold(store, limits, now, true, NULL, NULL, NULL) > 0)
            continue;
    }
    struct contents contents = contents_of(*state, KIND_CPU);
    limits.min_free = 100 * MIB;
    int folds_in_vain = store_fold(store, limits, now, true, NULL, NULL, NULL);
    assert_int_equal(umount2(*state, MNT_DETACH), 0);
    assert_int_equal(contents.total, hours * stacks);
    assert_int_equal(contents.files[0], 'f');
    assert_int_equal(folds_in_vain, 0);
}

static void a_lower_limit_waits_for_folding_but_not_for_ever(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    uint64_t now = MIDNIGHT;
    for (; now < MIDNIGHT + 8 * MINUTE; now += MINUTE)
        add(store, (struct shape){.start = now, MINUTE, 3000});
    uint64_t size = store_stats(store).bytes;
    struct store_limits limits = {.max_size = size / 2, .max_age = 7 * DAY};
    assert_int_equal(store_prune(store, limits, now, true), STORE_HAS_ROOM);

    add(store, (struct shape){.start = now, MINUTE, 3000});
    assert_int_equal(store_prune(store, limits, now + MINUTE, true), STORE_AT_MAX_SIZE);
    assert_int_equal(store_stats(store).files, 8);
    fold_all(store, limits.max_size, now + MINUTE);
    assert_in_range(store_stats(store).bytes, 0, limits.max_size);

    limits.max_size = 1;
    assert_int_equal(store_prune(store, limits, now + MINUTE, true), STORE_AT_MAX_SIZE);
    assert_int_equal(store_stats(store).files, 1);
}

static void a_step_of_any_size_becomes_one_small_file(void **state)
{
    // Each is too large to be merged, and together they are too much for one turn.
    const int stacks = 20000;
    int parts = 0;
    AUTO_STORE store = store_open(*state, NULL);
    while (store_stats(store).bytes < 10 * MIB)
        add(store, (struct shape){.start = MIDNIGHT + parts++ * MINUTE, MINUTE, stacks});
    add(store, (struct shape){.start = MIDNIGHT + HOUR, 2 * DAY, stacks});
    assert_int_equal(fold_all(store, MIB, MIDNIGHT + 3 * DAY), 2);
    ASSERT_FILES(*state, "f-");
    assert_int_equal(contents_of(*state, KIND_CPU).of_first_service, (parts + 1) * stacks / 2);
    AUTO_FREE store_entries entries = {0};
    assert_int_equal(store_list(*state, (struct store_query){0}, &entries, NULL), 0);
    assert_int_equal(entries.items[0].step, HOUR);
    assert_int_equal(entries.items[0].duration, parts * MINUTE);
    assert_in_range(entries.items[0].size, 1, SMALL);
}

static void a_file_that_keeps_its_name_is_replaced_and_folded_only_once(void **state)
{
    for (int start = 0; start < 2; start++) {
        AUTO_STORE store = store_open(*state, NULL);
        if (!start) {
            add(store, (struct shape){.start = MIDNIGHT, HOUR, 2000});
            add(store, (struct shape){.start = MIDNIGHT + HOUR, 2 * DAY, 2000, .waits = true});
            assert_int_equal(store_compact(store, MIDNIGHT + 3 * DAY, true, NULL, NULL, NULL), 1);
        }
        assert_int_equal(fold_all(store, 100 * KIB, MIDNIGHT + 3 * DAY), !start);
        assert_int_equal(store_stats(store).files, 2);
        assert_int_equal(contents_of(*state, KIND_CPU).total, 4000);
        ASSERT_FILES(*state, "f-");
    }
}

static void the_backlog_and_the_latest_profiles_stay_whole(void **state)
{
    AUTO_STORE store = store_open(*state, NULL);
    for (int i = 0; i < 5; i++)
        add(store, (struct shape){.start = MIDNIGHT + i * MINUTE, MINUTE, 1000, .waits = i == 1});
    uint64_t each = store_stats(store).bytes / 5;
    fold_all(store, 9 * each / 2, MIDNIGHT + 5 * MINUTE);
    ASSERT_FILES(*state, "f-f--");
}

static void a_damaged_file_is_passed_over(void **state)
{
    scratch_write(*state, "v1/cpu_20241004T000010.000Z_10000ms_1-1_raw.pb.gz", "\x1f\x8b rotten");
    AUTO_STORE store = store_open(*state, NULL);
    for (int i = 2; i < 4; i++)
        add(store, (struct shape){.start = MIDNIGHT + i * (10 * SECOND), 10 * SECOND, 1000});
    fold_all(store, 1 * KIB, MIDNIGHT + MINUTE);
    assert_int_equal(store_stats(store).files, 3);
    ASSERT_FILES(*state, "f-");
}

static void services_keep_their_totals_even_if_those_alone_are_too_large(void **state)
{
    const int services = 20000;
    AUTO_STORE store = store_open(*state, NULL);
    add(store, (struct shape){.start = MIDNIGHT, MINUTE, services, services});
    add(store, (struct shape){.start = MIDNIGHT + MINUTE, MINUTE, 1});
    assert_int_equal(fold_all(store, 1 * KIB, MIDNIGHT + 2 * MINUTE), 1);
    assert_true(store_stats(store).bytes > 2 * SMALL);
    assert_int_equal(contents_of(*state, KIND_CPU).total, services + 1);
    assert_int_equal(contents_of(*state, KIND_CPU).of_first_service, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_oldest_hours_lose_detail_and_none_is_deleted),
        scratch_test(a_small_disk_costs_detail_before_it_costs_hours),
        scratch_test(a_lower_limit_waits_for_folding_but_not_for_ever),
        scratch_test(a_step_of_any_size_becomes_one_small_file),
        scratch_test(a_file_that_keeps_its_name_is_replaced_and_folded_only_once),
        scratch_test(the_backlog_and_the_latest_profiles_stay_whole),
        scratch_test(a_damaged_file_is_passed_over),
        scratch_test(services_keep_their_totals_even_if_those_alone_are_too_large),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
