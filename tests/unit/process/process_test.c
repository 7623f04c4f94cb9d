#include "process/process.h"

#include "unit.h"

static int set_up(void **state)
{
    *state = process_table_new(free);
    return 0;
}

static int tear_down(void **state)
{
    process_table_free(*state);
    return 0;
}

// From the top down, as mmap does.
static struct maps_entry nth_mapping(uint64_t index, const char *path)
{
    uint64_t start = (1ULL << 46) - index * 8 * KIB;
    return (struct maps_entry){start, start + 4 * KIB, .inode = index + 1, .path = path};
}

static void map(struct process_table *table, pid_t pid, uint64_t index, const char *path)
{
    struct maps_entry entry = nth_mapping(index, path);
    process_table_map(table, pid, &entry, 1);
}

static void long_paths_and_forks_cannot_fill_memory(void **state)
{
    struct process_table *table = *state;
    char path[4000] = "";
    memset(path, '/', sizeof(path) - 1);
    process_table_exec(table, 1, 0);
    map(table, 1, 0, "/modest");
    for (uint64_t i = 0; i < 20000; i++)
        map(table, 2, i, path);
    assert_true(process_table_mapping_memory(table) < 40 * MIB);

    for (uint64_t i = 0; i < 10000; i++)
        map(table, 3, i, "/short");
    for (pid_t child = 4; child < 200; child++) {
        process_table_fork(table, child, 3, 1);
        map(table, child, 0, "/own");
        assert_true(process_table_mapping_memory(table) < 48 * MIB);
    }
    assert_true(process_table_find(table, 1)->is_complete);
}

static void a_program_whose_exec_was_missed_is_found_in_proc(void **state)
{
    struct process_table *table = *state;
    process_table_exec(table, 1, 0);
    map(table, 1, 0, "/shell");
    process_table_fork(table, 2, 1, 1);
    process_table_distrust(table, 0);

    struct maps_entry entry = nth_mapping(1, "/server");
    struct snapshot snapshot = {.mappings = {&entry, 1, 1}, .exe = (char[]){"/server"}};
    struct process *child = process_table_find(table, 2);
    process_table_adopt(table, child, &snapshot);
    assert_string_equal(child->exe->path, "/server");
}

// It has one mapping, and was sampled at time 5 with the generation 7.
static struct process *sampled_process(struct process_table *table, pid_t pid)
{
    process_table_exec(table, pid, 1);
    map(table, pid, 0, "/program");
    struct process *process = process_table_find(table, pid);
    process_check(process, 7, 5);
    return process;
}

static void a_loss_drops_only_the_mappings_that_may_have_changed(void **state)
{
    struct process *same = sampled_process(*state, 1), *changed = sampled_process(*state, 2);
    struct process *late = sampled_process(*state, 3), *unknown = sampled_process(*state, 4);
    process_check(unknown, 0, 6);
    process_table_note_loss(*state, 10, 20);

    process_check(late, 7, 15);
    assert_true(late->is_complete);
    process_check(late, 8, 25);
    process_check(changed, 8, 25);
    process_check(unknown, 0, 25);
    assert_false(late->is_complete || changed->is_complete || unknown->is_complete);

    process_check(same, 7, 25);
    process_check(same, 9, 30);
    assert_true(same->is_complete);
    assert_non_null(address_space_find(same->space, nth_mapping(0, "").start));
}

static void during_a_loss_only_what_was_there_before_and_after_is_certain(void **state)
{
    struct process *process = sampled_process(*state, 1);
    map(*state, 1, 1, "/plugin");
    process_table_note_loss(*state, 10, 20);
    process_check(process, 8, 15);
    assert_int_equal(process->doubted_until, 20);

    struct maps_entry entries[] = {nth_mapping(2, "/new"), nth_mapping(1, "/replacement"),
                                   nth_mapping(0, "/program")};
    process_table_adopt(*state, process, &(struct snapshot){.mappings = {entries, 3, 3}});
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
        const struct mapping *found = address_space_find(process->space, entries[i].start);
        assert_int_equal(process_always_had(process, found, entries[i].start, 15), i == 2);
    }
    process_check(process, 9, 25);
    assert_true(process->is_complete);

    // A sample of the first loss may still be parked during the next.
    process_table_note_loss(*state, 30, 40);
    process_check(process, 10, 35);
    const struct mapping *replacement = address_space_find(process->doubted, entries[1].start);
    assert_false(process_always_had(process, replacement, entries[1].start, 15));
    assert_true(process_always_had(process, replacement, entries[1].start, 35));
}

static void a_change_that_is_seen_during_a_loss_may_not_be_the_last(void **state)
{
    struct process *process = sampled_process(*state, 1);
    process_table_note_loss(*state, 10, 20);
    process_check(process, 8, 12);
    struct maps_entry entry = nth_mapping(1, "/plugin");
    process_table_adopt(*state, process, &(struct snapshot){.mappings = {&entry, 1, 1}});
    process_table_map(*state, 1, &entry, 15);
    process_check(process, 8, 25);
    assert_false(process->is_complete);
}

static void a_child_inherits_no_mappings_that_are_in_doubt(void **state)
{
    struct process *parent = sampled_process(*state, 1);
    process_table_note_loss(*state, 10, 20);
    process_table_fork(*state, 2, 1, 25);
    assert_false(process_table_find(*state, 2)->is_complete);

    process_check(parent, 7, 26);
    process_table_fork(*state, 3, 1, 27);
    process_check(process_table_find(*state, 3), 1, 28);
    assert_true(process_table_find(*state, 3)->is_complete);
}

int main(void)
{
#define WITH_TABLE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_TABLE(long_paths_and_forks_cannot_fill_memory),
        WITH_TABLE(a_program_whose_exec_was_missed_is_found_in_proc),
        WITH_TABLE(a_loss_drops_only_the_mappings_that_may_have_changed),
        WITH_TABLE(during_a_loss_only_what_was_there_before_and_after_is_certain),
        WITH_TABLE(a_change_that_is_seen_during_a_loss_may_not_be_the_last),
        WITH_TABLE(a_child_inherits_no_mappings_that_are_in_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
