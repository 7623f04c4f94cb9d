#include "process/file_finder.h"

#include "base/clock.h"
#include "unit.h"

// Above any real one.
#define PID (1 << 23)

static void a_process_has_one_file_opened_at_a_time(UNUSED void **state)
{
    struct inbox *inbox = inbox_new(NULL);
    struct errand_runner *errands = errand_runner_new(inbox);
    struct process_table *table = process_table_new(NULL);
    struct file_finder *finder = file_finder_new(table, errands);
    // Errands now fail, but as ever only when their letters are opened.
    errand_runner_close(errands);

    struct process *process = process_table_get(table, PID);
    uint64_t tickets[3], now = clock_monotonic();
    for (size_t i = 0; i < ARRAY_SIZE(tickets); i++) {
        struct maps_entry entry = {.start = MIB, .end = 2 * MIB, .inode = i + 1, .path = "/none"};
        process_table_map(table, PID, &entry, now);
        if (i == 2)
            inbox_deliver(inbox, NULL, NULL);
        struct mapping *mapping = address_space_find(process->space, entry.start);
        assert_false(file_finder_is_settled(finder, mapping, now));
        tickets[i] = file_finder_request(finder, process, process->space, mapping, now);
    }
    assert_int_equal(tickets[1], tickets[0]);
    assert_true(tickets[2] > tickets[0]);

    inbox_deliver(inbox, NULL, NULL);
    errand_runner_free(errands);
    inbox_free(inbox);
    process_table_free(table);
    file_finder_free(finder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_process_has_one_file_opened_at_a_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
