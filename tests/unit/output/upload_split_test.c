#include <inttypes.h>

#include "base/text.h"
#include "output/upload/instances.h"
#include "output/upload/series.h"
#include "output/upload/split.h"
#include "profile/pprof.h"
#include "unit.h"

#define AUTO_PROFILE CLEANUP(profile_freep) struct profile *
#define LOCATIONS 400

static const string_list NO_EXTRAS;

static void shape(struct profile *profile, const string_list *extras, size_t max_depth)
{
    CLEANUP(quota_free) struct quota instances = {.free_keys = FREE_INSTANCES};
    series_shape(profile, &(struct series_rules){.extra_labels = extras,
                                                 .link_ids = LINK_BOTH_IDS,
                                                 .plain_keys = true,
                                                 .max_depth = max_depth,
                                                 .instances = &instances});
}

static struct profile *empty_profile(void)
{
    struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile->time_nanos = 1;
    for (uint64_t i = 0; i < LOCATIONS; i++) {
        AUTO_FREE char *name = xasprintf("%0*" PRIu64, (int)(i % 200), i);
        profile_add_named_location(profile, name);
    }
    return profile;
}

// `words` are keys and values in turn, ending with NULL. Each set gets a PID too.
static uint32_t add_labels(struct profile *profile, int64_t pid, const char *const *words)
{
    AUTO_VEC(struct profile_label) labels = {0};
    vec_push(&labels, {.key = profile_add_string(profile, "pid"), .number = pid});
    for (; *words; words += 2)
        vec_push(&labels, {.key = profile_add_string(profile, words[0]),
                           .text = profile_add_string(profile, words[1])});
    return profile_add_label_set(profile, labels.items, labels.count);
}
#define LABELS(profile, pid, ...) add_labels(profile, pid, (const char *[]){__VA_ARGS__, NULL})

static void add_sample(struct profile *profile, uint32_t labels, size_t depth, uint64_t seed)
{
    AUTO_VEC(uint32_t) stack = {0};
    while (stack.count < depth)
        vec_push(&stack, 1 + next_random(&seed) % LOCATIONS);
    struct profile_sample sample = {profile_add_stack(profile, stack.items, depth), labels};
    profile_add_sample(profile, sample, &(int64_t){1});
}

static int64_t total(const struct profile *profile)
{
    int64_t sum = 0;
    VEC_FOREACH (value, &profile->values)
        sum += *value;
    return sum;
}

static const char *label_text(const struct profile *profile, const char *key)
{
    const struct profile_label *label =
        profile_find_label(profile, profile_sample(profile, 0)->labels, key);
    return label ? profile_string(profile, label->text) : NULL;
}

static void processes_of_a_service_become_one_series(UNUSED void **state)
{
    AUTO_PROFILE profile = empty_profile();
    add_sample(profile, LABELS(profile, 1, "service_name", "a", "x", "1", "y", "2", "comm", "b"), 3,
               1);
    add_sample(profile, LABELS(profile, 2, "y", "2", "x", "1", "exe", "c", "service_name", "a"), 3,
               1);
    shape(profile, &NO_EXTRAS, 0);
    assert_int_equal(profile_sample_count(profile), 1);
    assert_int_equal(total(profile), 2);
    assert_string_equal(label_text(profile, "y"), "2");
    assert_null(label_text(profile, "pid"));
    assert_null(label_text(profile, "comm"));
}

// A profile of new pods of one service, each of which used this much time. Gives their series.
static size_t shape_pods(struct quota *instances, size_t count, int64_t time, uint64_t now)
{
    static size_t serial;
    AUTO_PROFILE profile = profile_new();
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    profile->time_nanos = (int64_t)now;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *pod = xasprintf("job-%zu", serial++);
        uint32_t labels = LABELS(profile, 1, "service_name", "ci/job/app", "namespace", "ci", "pod",
                                 pod, "pod_uid", pod, "container_id", pod, "image", pod);
        profile_add_sample(
            profile, (struct profile_sample){profile_add_stack(profile, NULL, 0), labels}, &time);
    }
    series_shape(profile, &(struct series_rules){.extra_labels = &NO_EXTRAS,
                                                 .plain_keys = true,
                                                 .instances = instances});
    assert_int_equal(total(profile), count * time);
    assert_string_equal(label_text(profile, "namespace"), "ci");
    return profile_sample_count(profile) - text_equal(label_text(profile, "pod"), OTHER_INSTANCE);
}

static void a_flood_of_pods_makes_a_bounded_number_of_series(UNUSED void **state)
{
    CLEANUP(quota_free) struct quota instances = {.free_keys = FREE_INSTANCES};
    assert_int_equal(shape_pods(&instances, FREE_INSTANCES, MILLISECOND, 0), FREE_INSTANCES);
    assert_int_equal(shape_pods(&instances, 1000, MILLISECOND, MINUTE), 0);
    // Those that have paid, and one series for the rest.
    assert_int_equal(shape_pods(&instances, 5000, SECOND, MINUTE), 600 + 1);
    assert_int_equal(shape_pods(&instances, 10, MILLISECOND, MINUTE + QUOTA_IDLE_TIME), 10);
}

static void labels_are_made_acceptable(UNUSED void **state)
{
    char long_text[3 * SERIES_MAX_LABEL_LENGTH + 1] = "";
    for (size_t i = 0; i < SERIES_MAX_LABEL_LENGTH; i++)
        memcpy(long_text + 3 * i, "€", sizeof("€"));
    AUTO_PROFILE profile = empty_profile();
    add_sample(profile,
               LABELS(profile, 7, "a.b", "1", "a-b", "2", "9z", "3", "__name__", "4", "..c", "5",
                      "long", long_text),
               1, 1);
    string_list extras = {.items = (char *[]){"pid"}, .count = 1};
    shape(profile, &extras, 0);
    assert_string_equal(label_text(profile, "a_b"), "1");
    assert_string_equal(label_text(profile, "_9z"), "3");
    assert_string_equal(label_text(profile, "_c"), "5");
    assert_null(label_text(profile, "__name__"));
    assert_string_equal(label_text(profile, "pid"), "7");
    assert_string_equal(label_text(profile, "service_name"), "unknown");
    assert_int_equal(strlen(label_text(profile, "long")), SERIES_MAX_LABEL_LENGTH / 3 * 3);
}

static void a_deep_stack_keeps_both_ends(UNUSED void **state)
{
    AUTO_PROFILE profile = empty_profile();
    add_sample(profile, LABELS(profile, 1, "host", "h"), 11, 1);
    add_sample(profile, LABELS(profile, 1, "host", "h"), 10, 2);
    size_t depth;
    const uint32_t *before = profile_stack(profile, 0, &depth);
    shape(profile, &NO_EXTRAS, 10);
    const uint32_t *after = profile_stack(profile, profile_sample(profile, 0)->stack, &depth);
    assert_int_equal(depth, 10);
    assert_memory_equal(after, before, 5 * sizeof(*after));
    assert_int_equal(after[5], LOCATIONS + 1);
    assert_memory_equal(after + 6, before + 7, 4 * sizeof(*after));
    assert_int_equal(profile_sample(profile, 1)->stack, 1);
}

static void check_piece(const struct profile *piece, struct split_limits limits)
{
    AUTO_BUFFER encoded = {0};
    CLEANUP(series_index_free) struct series_index index = series_index_of(piece);
    for (size_t id = 0; id < index.first_set.count; id++) {
        AUTO_PROFILE part = split_series(piece, &index, id);
        assert_in_range(profile_sample_count(part), 1, limits.max_samples);
        pprof_encode(part, false, &encoded);
    }
    assert_in_range(encoded.size, 1, limits.max_bytes);
}

// So a request whose answer was lost comes again as the same one, also after a restart.
static void check_rest_begins_with(const struct split *split, const struct profile *piece,
                                   int64_t unsent, struct split_limits limits)
{
    AUTO_PROFILE rest = split_rest(split);
    assert_int_equal(total(rest), unsent);
    shape(rest, &NO_EXTRAS, 20);
    CLEANUP(split_freep) struct split *again = split_new(rest);
    AUTO_PROFILE first = split_copy(again, split_cut(again, 0, limits));
    assert_int_equal(first->time_nanos, piece->time_nanos);
    assert_int_equal(total(first), total(piece));
    assert_int_equal(first->locations.count, piece->locations.count);
}

static void pieces_fit_the_limits_and_keep_the_total(UNUSED void **state)
{
    uint64_t seed = 3;
    for (int round = 0; round < 40; round++) {
        AUTO_PROFILE profile = empty_profile();
        uint64_t services = 1 + next_random(&seed) % 12, deepest = 1 + next_random(&seed) % 30;
        for (int i = 0; i < 500; i++) {
            AUTO_FREE char *service = xasprintf("s%" PRIu64, next_random(&seed) % services);
            AUTO_FREE char *span = xasprintf("%016x", round % 2 ? i : 1);
            add_sample(profile, LABELS(profile, i, "service_name", service, "span_id", span),
                       next_random(&seed) % (deepest + 1), seed);
        }
        shape(profile, &NO_EXTRAS, 20);
        struct split_limits limits = {.max_samples = 5 + next_random(&seed) % 200,
                                      .max_bytes = 8 * KIB + next_random(&seed) % (64 * KIB)};
        CLEANUP(split_freep) struct split *split = split_new(profile);
        int64_t sum = 0, time = 0;
        for (size_t next = 0; next < profile_sample_count(profile);) {
            struct piece piece = split_cut(split, next, limits);
            AUTO_PROFILE copy = split_copy(split, piece);
            check_piece(copy, limits);
            check_rest_begins_with(split, copy, 500 - sum, limits);
            assert_true(copy->time_nanos > time);
            time = copy->time_nanos;
            sum += total(copy);
            split_note_sent(split, piece);
            next = piece.end;
        }
        assert_int_equal(sum, 500);
    }
}

static void a_series_that_is_kept_whole_is_folded_to_fit(UNUSED void **state)
{
    uint64_t seed = 5;
    for (int round = 0; round < 40; round++) {
        AUTO_PROFILE profile = empty_profile();
        uint64_t services = 1 + next_random(&seed) % 12;
        for (int i = 0; i < 500; i++) {
            AUTO_FREE char *service = xasprintf("s%" PRIu64, i % services);
            add_sample(profile, LABELS(profile, i, "service_name", service),
                       next_random(&seed) % 20, seed);
        }
        shape(profile, &NO_EXTRAS, 20);
        struct split_limits limits = {.max_samples = 1 + next_random(&seed) % 200,
                                      .max_bytes = 8 * KIB + next_random(&seed) % (256 * KIB),
                                      .keeps_series_whole = true};
        CLEANUP(split_freep) struct split *split = split_new(profile);
        int64_t sum = 0;
        size_t parts = 0;
        for (size_t next = 0; next < profile_sample_count(profile);) {
            struct piece piece = split_cut(split, next, limits);
            AUTO_PROFILE copy = split_copy(split, piece);
            check_piece(copy, limits);
            check_rest_begins_with(split, copy, 500 - sum, limits);
            sum += total(copy);
            parts += intern_count(&copy->label_sets);
            split_note_sent(split, piece);
            next = piece.end;
        }
        assert_int_equal(sum, 500);
        assert_int_equal(parts, services);
    }
}

static void a_small_profile_is_one_piece(UNUSED void **state)
{
    AUTO_PROFILE profile = empty_profile();
    for (size_t count = 0; count < 3; count++) {
        CLEANUP(split_freep) struct split *split = split_new(profile);
        assert_int_equal(split_cut(split, 0, (struct split_limits){9, MIB, false}).end, count);
        add_sample(profile, LABELS(profile, count, "host", "h"), 5, count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_of_a_service_become_one_series),
        cmocka_unit_test(a_flood_of_pods_makes_a_bounded_number_of_series),
        cmocka_unit_test(labels_are_made_acceptable),
        cmocka_unit_test(a_deep_stack_keeps_both_ends),
        cmocka_unit_test(pieces_fit_the_limits_and_keep_the_total),
        cmocka_unit_test(a_series_that_is_kept_whole_is_folded_to_fit),
        cmocka_unit_test(a_small_profile_is_one_piece),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
