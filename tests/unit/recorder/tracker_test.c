#include "recorder/tracker.h"

#include "unit.h"

#define PID 1
#define HEAP 0x100000
#define PAGE (4 * KIB)
#define SAMPLE_TIME 10

static struct change mapped(uint64_t time, uint64_t first_page, uint64_t pages)
{
    return (struct change){.kind = CHANGE_MAP,
                           .time = time,
                           .pid = PID,
                           .start = HEAP + first_page * PAGE,
                           .end = HEAP + (first_page + pages) * PAGE,
                           .offset = first_page * PAGE,
                           .inode = 1,
                           .path = "/memfd:heap (deleted)"};
}

static void peek(void *context, UNUSED pid_t pid, change_visitor *visit, void *visit_context)
{
    for (const struct change *change = context; change->time; change++)
        visit(visit_context, change);
}

// The sample is in the second of a heap's two pages. The list ends with a zeroed change.
static uint64_t remapped_at(struct change *changes, size_t delivered)
{
    struct sample_stream stream = {.peek = peek, .context = changes + delivered};
    struct tracker tracker = {.processes = process_table_new(free), .stream = &stream};
    struct change first = mapped(1, 0, 2);
    tracker_apply(&tracker, &first);
    const struct process *process = process_table_find(tracker.processes, PID);
    struct mapping sampled = *address_space_find(process->space, HEAP + PAGE);
    for (size_t i = 0; i < delivered; i++)
        tracker_apply(&tracker, &changes[i]);
    uint64_t time = tracker_remapped_at(&tracker, process, &sampled, HEAP + PAGE, SAMPLE_TIME);
    process_table_free(tracker.processes);
    return time;
}

static void a_heap_that_grows_or_gets_a_neighbour_is_not_remapped(UNUSED void **state)
{
    struct change changes[] = {mapped(20, 0, 3), mapped(30, 8, 1), mapped(40, 0, 4), {0}};
    for (size_t delivered = 0; delivered < ARRAY_SIZE(changes); delivered++)
        assert_int_equal(remapped_at(changes, delivered), 0);
}

static void a_heap_that_grows_over_the_place_of_another_is_remapped(UNUSED void **state)
{
    struct change changes[] = {mapped(20, 0, 1), mapped(30, 0, 2), mapped(40, 0, 3), {0}};
    for (size_t delivered = 0; delivered < ARRAY_SIZE(changes); delivered++)
        assert_in_range(remapped_at(changes, delivered), 20, 40);
}

static void a_larger_mapping_of_another_file_is_no_growth(UNUSED void **state)
{
    struct change changes[] = {mapped(20, 0, 3), {0}};
    changes[0].inode++;
    for (size_t delivered = 0; delivered < ARRAY_SIZE(changes); delivered++)
        assert_int_equal(remapped_at(changes, delivered), 20);
}

static void lost_changes_may_have_remapped_it(UNUSED void **state)
{
    struct change changes[] = {{.kind = CHANGE_LOST, .time = 20, .lost_until = 30}, {0}};
    assert_true(remapped_at(changes, 1) >= 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_heap_that_grows_or_gets_a_neighbour_is_not_remapped),
        cmocka_unit_test(a_heap_that_grows_over_the_place_of_another_is_remapped),
        cmocka_unit_test(a_larger_mapping_of_another_file_is_no_growth),
        cmocka_unit_test(lost_changes_may_have_remapped_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
