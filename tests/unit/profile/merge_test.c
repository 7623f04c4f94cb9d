#include "unit.h"

#include "example.h"
#include "profile/display.h"
#include "profile/merge.h"

#define AUTO_PROFILE CLEANUP(profile_freep) struct profile

// Takes over both sources.
static struct profile *merge(struct profile *a, struct profile *b, struct merge_options options)
{
    CLEANUP(merger_freep) struct merger *merger = merger_new(&options);
    assert_int_equal(merger_add(merger, a, NULL), 0);
    assert_int_equal(merger_add(merger, b, NULL), 0);
    profile_free(a);
    profile_free(b);
    return merger_finish(merger);
}

static void address_randomization_splits_nothing(UNUSED void **state)
{
    AUTO_PROFILE *sum = merge(example_profile("/lib/a.so", 0x7000, "work", 1),
                              example_profile("/lib/a.so", 0x3000, "work", 2),
                              (struct merge_options){.dropped_labels = (const char *[]){"pid", 0}});
    assert_int_equal(profile_sample_count(sum), 1);
    assert_int_equal(profile_values(sum, 0)[1], 200);
    assert_int_equal(sum->mappings.count, 1);
    AUTO_FREE char *name = profile_address_name(sum, profile_location(sum, 2));
    assert_string_equal(name, "a.so+0x2020");
}

static void one_build_id_does_not_join_different_names(UNUSED void **state)
{
    struct merge_options all = {0};
    AUTO_PROFILE *files = merge(example_profile("/lib/a.so", 0x7000, "work", 1),
                                example_profile("/lib/b.so", 0x7000, "work", 1), all);
    assert_int_equal(files->mappings.count, 2);
    AUTO_PROFILE *functions = merge(example_profile("/lib/a.so", 0x7000, "work", 1),
                                    example_profile("/lib/a.so", 0x7000, "rest", 1), all);
    assert_int_equal(profile_sample_count(functions), 2);
}

static void counts_add_up_and_overlapping_time_counts_once(UNUSED void **state)
{
    struct profile *earlier = example_profile("/a", 0x1000, "work", 1);
    earlier->time_nanos -= 4;
    AUTO_PROFILE *sum =
        merge(example_profile("/a", 0x1000, "work", 1), earlier, (struct merge_options){0});
    assert_int_equal(sum->time_nanos, 996);
    assert_int_equal(sum->duration_nanos, 14);
    assert_int_equal(sum->comments.count, 2);
    assert_string_equal(profile_string(sum, sum->comments.items[1]), "lost samples: 4");
}

static bool is_pid_two(const struct profile *source, size_t sample, UNUSED void *context)
{
    return profile_find_label(source, profile_sample(source, sample)->labels, "pid")->number == 2;
}

static void a_sample_that_is_left_out_leaves_no_trace(UNUSED void **state)
{
    AUTO_PROFILE *part = merge(example_profile("/secret", 0x1000, "hidden", 1),
                               example_profile("/b", 0x1000, "work", 2),
                               (struct merge_options){.keep_sample = is_pid_two});
    assert_int_equal(profile_sample_count(part), 1);
    assert_int_equal(part->mappings.count, 1);
    assert_int_equal(intern_find(&part->strings, "hidden", 6), INTERN_NONE);
}

static void other_sample_types_are_refused(UNUSED void **state)
{
    AUTO_PROFILE *cpu = example_profile("/a", 0x1000, "work", 1);
    AUTO_PROFILE *waits = example_profile("/a", 0x1000, "work", 1);
    waits->sample_types.items[1].type = profile_add_string(waits, "off_cpu");
    CLEANUP(merger_freep) struct merger *merger = merger_new(NULL);
    assert_int_equal(merger_add(merger, cpu, NULL), 0);
    assert_int_equal(merger_add(merger, waits, NULL), -EINVAL);
    AUTO_PROFILE *sum = merger_finish(merger);
    assert_int_equal(profile_values(sum, 0)[0], 1);
}

static void only_a_named_location_can_lose_its_address(UNUSED void **state)
{
    CLEANUP(merger_freep)
    struct merger *merger = merger_new(&(struct merge_options){.drops_addresses = true});
    for (uint32_t line = 1; line <= 2; line++) {
        AUTO_PROFILE *profile = example_profile("/a", 0x1000, "work", 1);
        profile_location(profile, 1)->address += line;
        profile->lines.items[0].line = line;
        profile_name_by_offset(profile, 2, 0x2000);
        assert_int_equal(merger_add(merger, profile, NULL), 0);
    }
    AUTO_PROFILE *sum = merger_finish(merger);
    assert_int_equal(profile_sample_count(sum), 1);
    assert_int_equal(profile_location(sum, 1)->address, 0);
    assert_int_equal(sum->lines.items[0].line, 0);
    assert_int_equal(profile_location(sum, 2)->address, 0x1020);
    assert_int_equal(profile_location(sum, 2)->line_count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(address_randomization_splits_nothing),
        cmocka_unit_test(one_build_id_does_not_join_different_names),
        cmocka_unit_test(counts_add_up_and_overlapping_time_counts_once),
        cmocka_unit_test(a_sample_that_is_left_out_leaves_no_trace),
        cmocka_unit_test(other_sample_types_are_refused),
        cmocka_unit_test(only_a_named_location_can_lose_its_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
