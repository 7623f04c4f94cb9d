#include "unit.h"

#include <stdio.h>

#include "base/text.h"
#include "profile/fold.h"

#define FUNCTIONS 6
#define MAX_DEPTH 7
#define SERVICES 4
#define AUTO_PROFILE CLEANUP(profile_freep) struct profile *

// Location N is the function whose name is the Nth letter.
static struct profile *empty_profile(void)
{
    struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    for (int i = 0; i < FUNCTIONS; i++)
        profile_add_named_location(profile, (char[]){(char)('a' + i), '\0'});
    return profile;
}

static struct profile_label label(struct profile *profile, const char *key, const char *text)
{
    return (struct profile_label){.key = profile_add_string(profile, key),
                                  .text = profile_add_string(profile, text)};
}

// `path` has a letter for each frame, from the root.
static void add(struct profile *profile, const char *service, const char *thread, const char *path,
                int64_t count)
{
    uint32_t stack[MAX_DEPTH];
    size_t depth = strlen(path);
    for (size_t i = 0; i < depth; i++)
        stack[depth - 1 - i] = path[i] - 'a' + 1;
    struct profile_label labels[] = {label(profile, "host", "web1"),
                                     label(profile, PROFILE_SERVICE_LABEL, service),
                                     label(profile, "thread_name", thread)};
    struct profile_sample sample = {profile_add_stack(profile, stack, depth),
                                    profile_add_label_set(profile, labels, ARRAY_SIZE(labels))};
    profile_add_sample(profile, sample, (int64_t[]){count, 10 * count});
}

struct path {
    char text[MAX_DEPTH + 2];
};

// With "[" for the mark of a fold.
static struct path path_of(const struct profile *profile, size_t index)
{
    struct path path = {0};
    size_t depth;
    const uint32_t *stack = profile_stack(profile, profile_sample(profile, index)->stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        uint32_t line = profile_location(profile, stack[i])->first_line;
        uint32_t function = profile->lines.items[line].function;
        path.text[depth - 1 - i] =
            *profile_string(profile, profile_function(profile, function)->name);
    }
    return path;
}

// Of the samples with this label whose path starts so. NULL stands for those without the label.
static int64_t total(const struct profile *profile, const char *key, const char *value,
                     const char *start)
{
    int64_t sum = 0;
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        const struct profile_label *found =
            profile_find_label(profile, profile_sample(profile, i)->labels, key);
        bool matches = found && value ? text_equal(profile_string(profile, found->text), value)
                                      : !found && !value;
        struct path path = path_of(profile, i);
        assert_int_equal(profile_values(profile, i)[1], 10 * profile_values(profile, i)[0]);
        if (matches && text_after(path.text, start))
            sum += profile_values(profile, i)[0];
    }
    return sum;
}
#define OF_SHOP(profile, start) total(profile, PROFILE_SERVICE_LABEL, "shop", start)

static void light_stacks_meet_in_the_nearest_caller_where_they_weigh_enough(UNUSED void **state)
{
    AUTO_PROFILE profile = empty_profile();
    add(profile, "shop", "main", "abc", 100);
    add(profile, "shop", "main", "ab", 50);
    add(profile, "shop", "main", "abda", 20);
    add(profile, "shop", "main", "abdb", 20);
    add(profile, "shop", "main", "abd", 5);
    add(profile, "shop", "main", "ae", 1);
    add(profile, "shop", "main", "f", 2);
    profile_fold(profile, 7);
    assert_int_equal(OF_SHOP(profile, "ae"), 1);

    profile_fold(profile, 4);
    assert_int_equal(profile_sample_count(profile), 4);
    assert_int_equal(OF_SHOP(profile, "abc"), 100);
    assert_int_equal(OF_SHOP(profile, "ab"), 195);
    assert_int_equal(OF_SHOP(profile, "ab["), 0);
    assert_int_equal(OF_SHOP(profile, "abd["), 45);
    assert_int_equal(OF_SHOP(profile, "["), 3);

    profile_fold(profile, 0);
    assert_int_equal(profile_sample_count(profile), 1);
    assert_int_equal(OF_SHOP(profile, "["), 198);
}

static void light_threads_share_their_stacks_and_keep_their_common_labels(UNUSED void **state)
{
    AUTO_PROFILE profile = empty_profile();
    add(profile, "shop", "main", "ab", 500);
    for (int i = 0; i < 100; i++) {
        char thread[16];
        snprintf(thread, sizeof(thread), "pool-%d", i);
        add(profile, "shop", thread, "acde", 1);
    }
    add(profile, "cron", "cron", "f", 1);
    profile_fold(profile, 16);
    assert_int_equal(total(profile, "thread_name", "main", "ab"), 500);
    assert_int_equal(total(profile, "thread_name", NULL, "acde"), 100);
    assert_int_equal(total(profile, "thread_name", "cron", "f"), 1);
    assert_int_equal(total(profile, "host", "web1", ""), 601);
}

static struct profile *random_profile(uint64_t seed)
{
    struct profile *profile = empty_profile();
    for (int i = 0; i < 600; i++) {
        char path[MAX_DEPTH + 1] = "";
        for (size_t depth = next_random(&seed) % (MAX_DEPTH + 1); depth--;)
            path[depth] = (char)('a' + next_random(&seed) % (1 + next_random(&seed) % FUNCTIONS));
        char service[] = {(char)('0' + next_random(&seed) % SERVICES), '\0'};
        char thread[] = {(char)('0' + next_random(&seed) % 5), '\0'};
        add(profile, service, thread, path, (int64_t)(100 / (1 + next_random(&seed) % 120)));
    }
    return profile;
}

static void any_number_of_folds_keeps_totals_and_gives_no_call_more_than_it_had(UNUSED void **state)
{
    for (uint64_t seed = 1; seed <= 5; seed++) {
        AUTO_PROFILE original = random_profile(seed);
        AUTO_PROFILE profile = random_profile(seed);
        for (size_t limit = 300; limit; limit /= 3) {
            profile_fold(profile, limit);
            assert_in_range(profile_sample_count(profile), limit / 2, MAX(limit, SERVICES));
            for (char service[] = "0"; *service < '0' + SERVICES; (*service)++)
                assert_int_equal(total(profile, PROFILE_SERVICE_LABEL, service, ""),
                                 total(original, PROFILE_SERVICE_LABEL, service, ""));
            for (size_t i = 0; i < profile_sample_count(profile); i++) {
                struct path path = path_of(profile, i);
                char *mark = strchrnul(path.text, '[');
                assert_in_range(strlen(mark), 0, 1);
                *mark = '\0';
                assert_in_range(total(profile, "host", "web1", path.text), 0,
                                total(original, "host", "web1", path.text));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(light_stacks_meet_in_the_nearest_caller_where_they_weigh_enough),
        cmocka_unit_test(light_threads_share_their_stacks_and_keep_their_common_labels),
        cmocka_unit_test(any_number_of_folds_keeps_totals_and_gives_no_call_more_than_it_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
