#include "recorder/stack_windows.h"

#include "unit.h"

#define BOTTOM 0x100000

struct process {
    struct window_notes notes;
    size_t window; // as BPF has it; 0 on trial
};

// Samples a stack of this many chunks, and returns how many of the samples were cut.
static size_t sample(struct process *process, size_t depth, size_t count)
{
    static struct user_stack stack = {.depth = 1};
    size_t cut = 0;
    while (count--) {
        size_t copied = process->window ?: TRIAL_WINDOW_CHUNKS;
        struct sample_record record = {.flags = process->window ? 0 : SAMPLE_ON_TRIAL,
                                       .parts[0] = {BOTTOM, copied}};
        stack.frames[0].sp = BOTTOM + MIN(depth, copied) * STACK_CHUNK_SIZE - 8;
        stack.ending = depth > copied ? STACK_BEYOND_COPY : STACK_WHOLE;
        cut += depth > copied;
        process->window = stack_window_learn(&process->notes, &record, &stack) ?: process->window;
    }
    return cut;
}

static void small_fibers_soon_get_the_least_window(UNUSED void **state)
{
    struct process process = {0};
    assert_int_equal(sample(&process, 2, 5), 0);
    assert_int_equal(process.window, STACK_WINDOW_CHUNKS);
}

static void a_window_grows_at_once_and_shrinks_late(UNUSED void **state)
{
    struct process process = {0};
    sample(&process, 2, 10);
    assert_int_equal(sample(&process, 200, 100), 3);
    sample(&process, 2, 4000);
    assert_int_equal(sample(&process, 200, 1), 0);
    sample(&process, 2, 10000);
    assert_int_equal(process.window, STACK_WINDOW_CHUNKS);
}

static void a_stack_that_no_window_holds_does_not_keep_the_widest(UNUSED void **state)
{
    struct process process = {0};
    sample(&process, 2 * MAX_STACK_CHUNKS, 100);
    assert_int_equal(process.window, STACK_WINDOW_CHUNKS);
    size_t copied = 0;
    for (size_t i = 0; i < 10000; i++, copied += process.window)
        sample(&process, 2 * MAX_STACK_CHUNKS, 1);
    assert_in_range(copied / 10000, STACK_WINDOW_CHUNKS, STACK_WINDOW_CHUNKS + 1);
}

static void a_process_whose_slot_was_taken_is_told_again(UNUSED void **state)
{
    struct process process = {0};
    sample(&process, 100, 10);
    process.window = 0;
    sample(&process, 100, 1);
    assert_int_equal(process.window, 150);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_fibers_soon_get_the_least_window),
        cmocka_unit_test(a_window_grows_at_once_and_shrinks_late),
        cmocka_unit_test(a_stack_that_no_window_holds_does_not_keep_the_widest),
        cmocka_unit_test(a_process_whose_slot_was_taken_is_told_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
