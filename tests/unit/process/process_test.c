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

int main(void)
{
#define WITH_TABLE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_TABLE(long_paths_and_forks_cannot_fill_memory),
        WITH_TABLE(a_program_whose_exec_was_missed_is_found_in_proc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
