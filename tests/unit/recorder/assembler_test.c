// Lists stacks in this program's own code, and has a real worker name them.
#include <fcntl.h>

#include "base/file.h"
#include "recorder/assembler.h"
#include "recorder/listing.h"
#include "recorder/process_notes.h"
#include "unit.h"
#include "worker/sandboxed/serve.h"

#define AUTO_PROFILE CLEANUP(profile_freep) struct profile
#define AUTO_BATCH CLEANUP(batch_freep) struct batch
#define STARTED_AT 1000
#define PID 70

extern const char __executable_start[];

struct fixture {
    struct source source;
    struct kernel_namer *kernel_namer;
    struct namer *namer;
    struct listing *listing;
    struct assembler *assembler;
    struct u64map backings;
    struct object object;
    struct mapping mapping;
    struct process process;
    struct user_stack stack;
    struct stack_edits edits;
};

static void restart_assembler(struct fixture *fixture, const struct recorder_settings *settings)
{
    assembler_free(fixture->assembler);
    fixture->assembler =
        assembler_new(KIND_CPU, &fixture->source, settings, fixture->namer, fixture->kernel_namer);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    struct recorder_settings settings = {0};
    fixture->source.started_at = STARTED_AT;
    fixture->kernel_namer = kernel_namer_new(SYMBOLS_NAMES);
    fixture->namer = namer_new(&(struct namer_options){.level = SYMBOLS_NAMES});
    fixture->listing = listing_new(&settings, fixture->kernel_namer, NULL);
    restart_assembler(fixture, &settings);

    // In the code of a PIE, offsets equal addresses.
    fixture->object = (struct object){
        .id = 1, .file = open_file_new(open("/proc/self/exe", O_RDONLY | O_CLOEXEC))};
    fixture->mapping = (struct mapping){
        .start = (uintptr_t)__executable_start,
        .end = (uintptr_t)__executable_start + GIB,
        .backing = backing_get(&fixture->backings, &(struct maps_entry){.inode = 1, .path = "/x"}),
        .object = &fixture->object};
    label_list list = {0};
    label_list_set(&list, SERVICE_LABEL, "shop");
    label_list_set(&list, "cgroup", "/shop.service");
    struct process_notes *notes = process_notes_of(&fixture->process);
    notes->labels = process_labels_new(&list, true);
    notes->labels_hold_until = UINT64_MAX;
    return !fixture->object.file;
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    assembler_free(fixture->assembler);
    listing_free(fixture->listing);
    namer_free(fixture->namer);
    kernel_namer_free(fixture->kernel_namer);
    process_notes_free(fixture->process.notes);
    open_file_unref(fixture->object.file);
    backing_unref(fixture->mapping.backing);
    u64map_free(&fixture->backings);
    vec_free(&fixture->edits.list);
    return 0;
}

// A sample of 5 ns in `leaf`, which set_up() has called.
static uint32_t add(struct fixture *fixture, struct batch *batch, const void *leaf, pid_t tid,
                    uint64_t time)
{
    struct sample_record record = {
        .time = time, .weight.values = {1, 5}, .pid = PID, .tid = tid, .thread_name = "pool"};
    struct user_stack *stack = &fixture->stack;
    stack->frames[0] = (struct unwind_frame){(uintptr_t)leaf, .mapping = &fixture->mapping};
    stack->frames[1] = (struct unwind_frame){(uintptr_t)set_up, .mapping = &fixture->mapping};
    stack->depth = 2;
    struct unwound_sample unwound = {.sample = &(struct sample){.record = &record},
                                     .process = &fixture->process,
                                     .stack = stack,
                                     .edits = &fixture->edits};
    return listing_add(fixture->listing, batch, &unwound);
}

static void assemble_one(struct fixture *fixture, const void *leaf)
{
    AUTO_BATCH *batch = listing_new_batch(fixture->listing);
    add(fixture, batch, leaf, PID, STARTED_AT);
    assembler_add(fixture->assembler, batch, STARTED_AT);
}

// Leaf first, each with its line if it has one.
static void assert_stack(const struct profile *profile, size_t sample, const char *expected)
{
    AUTO_BUFFER text = {0};
    size_t depth;
    const uint32_t *ids = profile_stack(profile, profile_sample(profile, sample)->stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        const struct profile_location *location = profile_location(profile, ids[i]);
        buffer_puts(&text, location->line_count ? "" : "? ");
        for (size_t j = 0; j < location->line_count; j++) {
            const struct profile_line *line = &profile->lines.items[location->first_line + j];
            const char *name =
                profile_string(profile, profile_function(profile, line->function)->name);
            buffer_printf(&text, "%s%.0u ", name, line->line);
        }
    }
    assert_string_equal(text.data, expected);
}

static void equal_stacks_of_several_batches_are_one_sample(void **state)
{
    struct fixture *fixture = *state;
    assemble_one(fixture, tear_down);
    assemble_one(fixture, assert_stack);
    assemble_one(fixture, tear_down);
    AUTO_PROFILE *profile = assembler_take(fixture->assembler);
    assert_int_equal(profile->locations.count, 3);
    assert_int_equal(profile_sample_count(profile), 2);
    assert_int_equal(profile_values(profile, 0)[1], 10);
    assert_stack(profile, 0, "tear_down set_up ");
    assert_stack(profile, 1, "assert_stack set_up ");
}

static void names_outlast_the_file_and_wait_for_it_to_come_back(void **state)
{
    struct fixture *fixture = *state;
    assemble_one(fixture, tear_down);
    profile_free(assembler_take(fixture->assembler));
    struct open_file *file = TAKE_PTR(fixture->object.file);
    assemble_one(fixture, assert_stack);
    AUTO_PROFILE *closed = assembler_take(fixture->assembler);
    assert_stack(closed, 0, "? set_up ");

    assemble_one(fixture, assert_stack);
    fixture->object.file = file;
    assemble_one(fixture, tear_down);
    AUTO_PROFILE *reopened = assembler_take(fixture->assembler);
    assert_stack(reopened, 0, "assert_stack set_up ");
    assert_stack(reopened, 1, "tear_down set_up ");
}

static void frames_keep_their_names_when_the_table_is_replaced(void **state)
{
    struct fixture *fixture = *state;
    AUTO_BATCH *old = listing_new_batch(fixture->listing);
    add(fixture, old, assert_stack, PID, STARTED_AT);
    struct runtime_function inner = {.name = "inner"}, outer = {.name = "outer"};
    struct runtime_frame inlined[] = {{&inner, 3}, {&outer, 8}};
    fixture->edits.table = location_table_runtime_frames(old->locations);
    stack_edits_insert(&fixture->edits, 1, frame_table_add(fixture->edits.table, inlined, 2));
    uint32_t still_open = add(fixture, old, tear_down, PID, STARTED_AT);

    // The same ids stand for other places here.
    struct location_table *table = location_table_new(old->locations->epoch + 1);
    AUTO_BATCH *next = batch_new(table);
    location_table_unref(table);
    uint32_t copy = batch_copy_sample(next, old, still_open, (uint32_t[2]){0});
    batch_add_moment(next, (struct batch_moment){.time = STARTED_AT, .value = 7, .sample = copy});
    add(fixture, next, tear_down, PID, STARTED_AT); // its walk began before the table went
    assert_int_equal(intern_count(&next->samples), 1);

    assembler_add(fixture->assembler, old, STARTED_AT);
    assembler_add(fixture->assembler, next, STARTED_AT);
    AUTO_PROFILE *profile = assembler_take(fixture->assembler);
    assert_stack(profile, 0, "assert_stack set_up ");
    assert_stack(profile, 1, "tear_down inner3 outer8 set_up ");
    assert_stack(profile, 2, "tear_down inner3 outer8 set_up ");
    assert_int_equal(profile_values(profile, 2)[1], 12);
}

static void a_large_table_goes_between_profiles_and_a_huge_one_at_once(void **state)
{
    struct fixture *fixture = *state;
    struct recorder_settings settings = {.continuous = true, .frequency = 1};
    listing_free(fixture->listing);
    fixture->listing = listing_new(&settings, fixture->kernel_namer, NULL);
    size_t lives[2] = {0};
    for (int begins_profile = 0; begins_profile < 2; begins_profile++) {
        AUTO_BATCH *first = listing_new_batch(fixture->listing);
        for (bool is_same = true; is_same; lives[begins_profile]++) {
            if (begins_profile)
                listing_begin_profile(fixture->listing);
            AUTO_BATCH *batch = listing_new_batch(fixture->listing);
            is_same = batch->locations == first->locations;
            add(fixture, batch, __executable_start + lives[begins_profile], PID, STARTED_AT);
            assert_true(lives[begins_profile] < MAX_LOCATIONS / 8);
        }
    }
    assert_in_range(lives[true], 10000, lives[false] * 2 / 3);
}

static struct profile *record_two_threads(struct fixture *fixture)
{
    AUTO_BATCH *batch = listing_new_batch(fixture->listing);
    add(fixture, batch, tear_down, 71, STARTED_AT + 10);
    add(fixture, batch, tear_down, 72, STARTED_AT + 20);
    add(fixture, batch, tear_down, 71, STARTED_AT + 30);
    assembler_add(fixture->assembler, batch, STARTED_AT + 40);
    return assembler_take(fixture->assembler);
}

static const struct profile_label *label_of(const struct profile *profile, size_t sample,
                                            const char *key)
{
    return profile_find_label(profile, profile_sample(profile, sample)->labels, key);
}

static void each_sample_keeps_its_time_and_thread(void **state)
{
    for (int is_daemon = 0; is_daemon < 2; is_daemon++) {
        restart_assembler(*state, &(struct recorder_settings){.continuous = is_daemon});
        AUTO_PROFILE *profile = record_two_threads(*state);
        struct profile_moment moments[] = {
            {.time = 10, .count = 1, .value = 5, .sample = 0, .tid = 71},
            {.time = 20, .count = 1, .value = 5, .sample = !is_daemon, .tid = 72},
            {.time = 30, .count = 1, .value = 5, .sample = 0, .tid = 71}};
        assert_true(profile->has_moments);
        assert_int_equal(profile->moments.count, ARRAY_SIZE(moments));
        assert_memory_equal(profile->moments.items, moments, sizeof(moments));
        assert_int_equal(label_of(profile, 0, "pid")->number, PID);
        if (is_daemon)
            assert_null(label_of(profile, 0, "tid"));
        else
            assert_int_equal(label_of(profile, 1, "tid")->number, 72);
    }
}

static void too_many_moments_get_coarser_and_the_totals_stay(void **state)
{
    struct fixture *fixture = *state;
    for (size_t per_batch = PROFILE_MAX_MOMENTS / 4; per_batch <= PROFILE_MAX_MOMENTS;
         per_batch *= 4) {
        size_t count = 0;
        while (count <= PROFILE_MAX_MOMENTS) {
            AUTO_BATCH *batch = listing_new_batch(fixture->listing);
            for (size_t i = 0; i < per_batch; i++, count++)
                add(fixture, batch, tear_down, PID, STARTED_AT + count * 100000);
            assembler_add(fixture->assembler, batch, STARTED_AT);
        }
        AUTO_PROFILE *profile = assembler_take(fixture->assembler);
        assert_true(profile->has_moments);
        assert_in_range(profile->moments.count, count / 20, PROFILE_MAX_MOMENTS);
        assert_in_range(profile->moment_step, 1000000, 4000000);
        int64_t in_moments = 0;
        VEC_FOREACH (moment, &profile->moments)
            in_moments += moment->count;
        assert_int_equal(in_moments, count);
        assert_int_equal(profile_values(profile, 0)[0], count);
    }
}

static void given_labels_win_over_those_of_process_and_thread(void **state)
{
    char *given[] = {"cgroup=a", "thread_name=b", "team=c=d"};
    restart_assembler(*state, &(struct recorder_settings){.labels = {given, ARRAY_SIZE(given), 0}});
    AUTO_PROFILE *profile = record_two_threads(*state);
    const char *const expected[][2] = {
        {"cgroup", "a"}, {"thread_name", "b"}, {"team", "c=d"}, {SERVICE_LABEL, "shop"}};
    size_t count;
    profile_labels(profile, profile_sample(profile, 1)->labels, &count);
    assert_int_equal(count, ARRAY_SIZE(expected) + 3); // host, pid and tid
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_string_equal(profile_string(profile, label_of(profile, 1, expected[i][0])->text),
                            expected[i][1]);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        _exit(worker_serve(argv[2], &(struct error){0}) < 0);
#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(equal_stacks_of_several_batches_are_one_sample),
        WITH_FIXTURE(names_outlast_the_file_and_wait_for_it_to_come_back),
        WITH_FIXTURE(frames_keep_their_names_when_the_table_is_replaced),
        WITH_FIXTURE(a_large_table_goes_between_profiles_and_a_huge_one_at_once),
        WITH_FIXTURE(each_sample_keeps_its_time_and_thread),
        WITH_FIXTURE(too_many_moments_get_coarser_and_the_totals_stay),
        WITH_FIXTURE(given_labels_win_over_those_of_process_and_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
