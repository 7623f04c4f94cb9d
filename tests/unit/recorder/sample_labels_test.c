#include "recorder/sample_labels.h"

#include "base/trace_id.h"
#include "batches.h"
#include "recorder/program_labels.h"
#include "unit.h"

struct outcome {
    size_t with_id, with_label, with_task;
    struct profile *profile;
};

// Each sample has a span, a task and a label of its own. The label's key or its value is new.
static struct outcome label_samples(size_t count, bool has_new_keys)
{
    CLEANUP(batch_freep) struct batch *batch = batch_with_own_table(1);
    uint32_t plain = add_plain_sample(batch, &(struct sample_record){0}, "shop", false);
    struct batch_thread thread = *batch_thread(batch, batch_sample(batch, plain)->thread);
    for (size_t i = 0; i < count; i++) {
        char text[32];
        struct reader fresh = reader_of(text, snprintf(text, sizeof(text), "%016zx", i)),
                      same = reader_of("same", 4);
        struct own_labels own;
        own_labels_clear(&own);
        own_labels_add(&own, SPAN_ID_LABEL, text);
        own_labels_add(&own, PROFILE_TASK_LABEL, "worker");
        own_labels_add_programs(&own, has_new_keys ? fresh : same, has_new_keys ? same : fresh);
        uint32_t id = batch_add_labelled_stack(batch, &thread, &own, NULL, 0);
        batch->values.items[id].values[0] = 1;
    }
    struct outcome outcome = {.profile = profile_new()};
    struct sample_labels *labels =
        sample_labels_new(&(struct recorder_settings){.continuous = true}, &(struct source){0});
    sample_labels_begin(labels, outcome.profile);
    AUTO_FREE uint32_t *sets = sample_labels_add(labels, batch);
    sample_labels_end(labels);
    sample_labels_free(labels);
    for (size_t i = 0, size; i < intern_count(&batch->samples); i++) {
        const struct profile_label *set = profile_labels(outcome.profile, sets[i], &size);
        const struct profile_label *task =
            profile_find_label(outcome.profile, sets[i], PROFILE_TASK_LABEL);
        outcome.with_label +=
            &set[size - 1] != task && profile_label_is_programs(outcome.profile, &set[size - 1]);
        outcome.with_id += !!profile_find_label(outcome.profile, sets[i], SPAN_ID_LABEL);
        outcome.with_task += task && profile_label_is_programs(outcome.profile, task);
    }
    return outcome;
}

static void keys_past_the_limit_are_dropped_and_counted(UNUSED void **state)
{
    struct outcome outcome = label_samples(MAX_PROGRAM_KEYS + 7, true);
    assert_int_equal(outcome.with_label, MAX_PROGRAM_KEYS);
    assert_int_equal(outcome.with_id, MAX_PROGRAM_KEYS + 7);
    assert_true(profile_has_comment(outcome.profile, "dropped labels: 7"));
    profile_free(outcome.profile);
}

static void a_new_id_in_each_sample_takes_bounded_memory(UNUSED void **state)
{
    struct outcome outcome = label_samples(50000, false);
    assert_int_equal(outcome.with_label, MAX_VALUES_OF_KEY);
    assert_in_range(outcome.with_id, 16000, 16384);
    assert_int_equal(outcome.with_task, 50000);
    AUTO_FREE char *comment =
        xasprintf("dropped labels: %zu", 100000 - outcome.with_id - outcome.with_label);
    assert_true(profile_has_comment(outcome.profile, comment));
    assert_in_range(profile_memory(outcome.profile), 1, 8 * MIB);
    profile_free(outcome.profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_past_the_limit_are_dropped_and_counted),
        cmocka_unit_test(a_new_id_in_each_sample_takes_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
