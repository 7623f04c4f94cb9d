// The collector, its real workers and its errands, on replays of a captured child.
#include "recorder/collector.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "replay.h"
#include "scratch.h"
#include "stalling_worker.h"

#define FREQUENCY 19
#define LARGE_HOST_CPUS 256
#define ORDINARY 0755
#define STALLING (ORDINARY | S_ISVTX)
// A smaller file that is new would be copied, without its mode.
#define UNCOPIED_SIZE (3 * MIB)
#define MAX_PROGRAMS 8
#define PARKING_BUDGET (8 * MIB)
#define PID FIRST_REPLAYED_PID

static struct capture *capture;
static struct replay *replay;
static void *directory;
static struct maps_entry programs[MAX_PROGRAMS];
static size_t program_count;

static int set_up(UNUSED void **state)
{
    // One CPU's worth, for a budget that does not depend on the host.
    replay = replay_new(
        capture, &(struct recorder_settings){.kinds = KIND_BIT(KIND_CPU) | KIND_BIT(KIND_OFF_CPU),
                                             .frequency = FREQUENCY,
                                             .cpus = (char[]){"0"},
                                             .continuous = true});
    return replay->collector ? scratch_create(&directory) : -1;
}

static int tear_down(UNUSED void **state)
{
    replay_free(replay);
    while (program_count)
        free((char *)programs[--program_count].path);
    return scratch_remove(&directory);
}

static bool find_copy(void *program, const struct maps_entry *entry)
{
    struct maps_entry *copy = program;
    if (text_equal(entry->path, copy->path)) {
        copy->device = entry->device;
        copy->inode = entry->inode;
    }
    return true;
}

static const struct maps_entry *copy_program(mode_t mode)
{
    struct maps_entry *program = &programs[program_count];
    *program = (struct maps_entry){.path = xasprintf("%s/%zu", (char *)directory, program_count++)};
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int copy = open(program->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(ftruncate(copy, UNCOPIED_SIZE), 0);
    assert_true(sendfile(copy, self, NULL, GIB) > 0);
    assert_int_equal(fchmod(copy, mode), 0);
    // On some file systems, only a mapping shows the numbers that the kernel would report.
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, copy, 0);
    AUTO_CLOSE int maps = maps_open(getpid());
    assert_int_equal(maps_read(maps, MAPS_AUTO, false, find_copy, program), 0);
    munmap(page, 1);
    return program;
}

static const struct maps_entry *mapping_at(uint64_t address)
{
    VEC_FOREACH (mapping, &capture->snapshot->mappings) {
        if (address - mapping->start < mapping->end - mapping->start)
            return mapping;
    }
    fail();
    return NULL;
}

static const struct maps_entry *program_code(void)
{
    return mapping_at((uintptr_t)capture->stacks[0].callers.addresses[0]);
}

static struct recorder_stats stats(void)
{
    struct recorder_stats result;
    collector_stats(replay->collector, &result);
    return result;
}

static uint64_t ended(enum stack_ending ending)
{
    return stats().counts.of[KIND_CPU].endings[ending];
}

// Checks the outer frames of a batch's sample against the C library's backtrace.
static void assert_true_stack(const struct batch *batch, uint32_t id, size_t stack,
                              const struct maps_entry *program)
{
    const struct callers *callers = &capture->stacks[stack % CAPTURED_STACKS].callers;
    size_t depth;
    const uint32_t *frames = batch_stack(batch, batch_sample(batch, id)->stack, &depth);
    assert_in_range(depth, callers->count + 2, callers->count + 4);
    for (int i = 0; i < callers->count; i++) {
        const struct location *location =
            location_table_get(batch->locations, frames[depth - callers->count + i]);
        uint64_t address = (uintptr_t)callers->addresses[i] - 1;
        const struct maps_entry *mapping = mapping_at(address);
        assert_int_equal(location->offset, address - mapping->start + mapping->offset);
        assert_string_equal(batch->regions.items[batch_region_index(batch, location->region)].path,
                            (program && mapping == program_code() ? program : mapping)->path);
    }
}

static void assert_all_stacks_true(const struct maps_entry *program)
{
    CLEANUP(batch_freep) struct batch *batch = replay_take_batch(replay, KIND_CPU);
    assert_int_equal(batch->values.count, CAPTURED_STACKS);
    for (uint32_t i = 0; i < CAPTURED_STACKS; i++)
        assert_true_stack(batch, i, i, program);
}

static void sample_all_stacks(pid_t pid)
{
    for (size_t i = 0; i < CAPTURED_STACKS; i++)
        replay_sample(replay, pid, i);
}

static void first_samples_are_parked_and_later_ones_are_not(UNUSED void **state)
{
    replay_exec(replay, PID, NULL);
    sample_all_stacks(PID);
    replay_settle(replay);
    assert_all_stacks_true(NULL);
    assert_int_equal(stats().counts.parked_samples, CAPTURED_STACKS);

    sample_all_stacks(PID);
    replay_drain(replay);
    assert_all_stacks_true(NULL);
    assert_int_equal(stats().counts.parked_samples, CAPTURED_STACKS);
    assert_int_equal(stats().waiting_bytes, 0);
}

static void map_jit_code(pid_t pid, uint64_t number)
{
    uint64_t start = (number + 16) * 8 * KIB;
    replay_map(replay, pid,
               &(struct maps_entry){.start = start, .end = start + 4 * KIB, .path = ""}, NULL);
}

static void a_running_process_is_read_for_each_state_of_its_mappings(UNUSED void **state)
{
    for (size_t i = 0; i < CAPTURED_STACKS; i++) {
        replay_sample(replay, capture->pid, i);
        if (i % 3)
            map_jit_code(capture->pid, i);
    }
    replay_settle(replay);
    assert_all_stacks_true(NULL);
}

static void a_child_that_is_gone_gets_the_mappings_of_its_parent(UNUSED void **state)
{
    replay_change(replay, (struct change){.kind = CHANGE_FORK, .pid = PID, .parent = capture->pid});
    sample_all_stacks(PID);
    replay_change(replay, (struct change){.kind = CHANGE_EXEC, .pid = PID});
    replay_settle(replay);
    assert_all_stacks_true(NULL);
}

static void assert_later_mapping_is_not_used(size_t held_back)
{
    replay_sample(replay, capture->pid, 0);
    replay_map(replay, capture->pid, program_code(), NULL);
    replay->held_back = held_back;
    replay_settle(replay);
    assert_int_equal(ended(STACK_NO_MAPPING), 1);
}

static void a_reading_does_not_give_a_sample_what_was_mapped_after_it(UNUSED void **state)
{
    assert_later_mapping_is_not_used(0);
}

static void nor_if_the_record_of_that_is_still_on_its_way(UNUSED void **state)
{
    assert_later_mapping_is_not_used(1);
}

static void a_parked_sample_keeps_its_mappings_through_mmap_and_exec(UNUSED void **state)
{
    const struct maps_entry *first = copy_program(ORDINARY), *second = copy_program(ORDINARY);
    replay_exec(replay, PID, first);
    replay_sample(replay, PID, 0);
    replay_map(replay, PID, program_code(), second);
    replay_sample(replay, PID, 1);
    replay_change(replay, (struct change){.kind = CHANGE_EXEC, .pid = PID});
    replay_settle(replay);
    CLEANUP(batch_freep) struct batch *batch = replay_take_batch(replay, KIND_CPU);
    assert_int_equal(batch->values.count, 2);
    assert_true_stack(batch, 0, 0, first);
    assert_true_stack(batch, 1, 1, second);
}

static void a_parked_sample_keeps_the_kernel_code_of_its_moment(UNUSED void **state)
{
    const uint64_t start = 0xffffffffc0001000;
    const char *symbols[] = {"bpf_trampoline_1", "bpf_trampoline_2"};
    replay_exec(replay, PID, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
        struct change code = {
            .kind = CHANGE_KERNEL_CODE, .start = start, .end = start + 64, .path = symbols[i]};
        replay_change(replay, code);
        replay_sample(replay, PID, 0);
        replay->events.items[replay->events.count - 1].kernel_frame = start + 8;
        code.is_removed = true;
        replay_change(replay, code);
    }
    replay_settle(replay);
    CLEANUP(batch_freep) struct batch *batch = replay_take_batch(replay, KIND_CPU);
    assert_int_equal(batch->values.count, ARRAY_SIZE(symbols));
}

static void add_note(enum note_kind kind, uint64_t time)
{
    vec_push(&replay->events,
             {.kind = REPLAYED_NOTE,
              .note = {.time = time, .id = 7, .kind = kind, .source = KIND_OFF_CPU, .tag = 1}});
}

static void waits_that_end_while_they_are_parked_keep_their_times(UNUSED void **state)
{
    replay_exec(replay, PID, NULL);
    for (size_t i = 0; i < 2; i++) {
        struct sample_record *record = replay_sample(replay, PID, i);
        record->source = KIND_OFF_CPU;
        record->weight = (struct sample_weight){.open_id = 7, .open_weight = 1};
        uint64_t start = record->time;
        add_note(NOTE_RETAG, start + 100 * (i + 1));
        add_note(NOTE_END, start + 100 * (i + 1) + 5);
    }
    replay_settle(replay);
    CLEANUP(batch_freep) struct batch *batch = replay_take_batch(replay, KIND_OFF_CPU);
    const int64_t times[] = {100, 5, 200, 5};
    assert_int_equal(batch->values.count, ARRAY_SIZE(times));
    for (uint32_t i = 0; i < ARRAY_SIZE(times); i++) {
        assert_int_equal(batch->values.items[i].values[1], times[i]);
        assert_true_stack(batch, i, i / 2, NULL);
    }
}

// Adds up a batch's samples: of the process PID, and of the others, whose stacks it checks.
static void count_batch(int64_t *of_first, int64_t *of_others)
{
    CLEANUP(batch_freep) struct batch *batch = replay_take_batch(replay, KIND_CPU);
    for (uint32_t i = 0; i < batch->values.count; i++) {
        pid_t number = batch_thread(batch, batch_sample(batch, i)->thread)->pid - PID;
        *(number ? of_others : of_first) += batch->values.items[i].values[0];
        if (number)
            assert_true_stack(batch, i, number, &programs[1 + number % (program_count - 1)]);
    }
}

// The stalled program runs on half of the CPUs, in the same cgroup and with the same owner.
static void a_stalled_parser_costs_a_large_host_only_the_stacks_of_its_process(UNUSED void **state)
{
    const int others = 1000, rounds = FREQUENCY * STALL_MILLISECONDS / 1000;
    replay_exec(replay, PID, copy_program(STALLING));
    while (program_count < MAX_PROGRAMS)
        copy_program(ORDINARY);
    for (int number = 1; number <= others; number++)
        replay_exec(replay, PID + number, &programs[1 + number % (program_count - 1)]);

    int64_t stalled = 0, sent = 0, counted = 0;
    for (int round = 0; round < rounds; round++) {
        for (int cpu = 0; cpu < LARGE_HOST_CPUS / 2; cpu++) {
            int number = 1 + (int)(sent++ % others);
            replay_sample(replay, PID, cpu);
            replay_sample(replay, PID + number, number);
        }
        replay_drain(replay);
        for (count_batch(&stalled, &counted); counted < sent; count_batch(&stalled, &counted))
            replay_go_on(replay);
        assert_in_range(stats().waiting_bytes, 0, PARKING_BUDGET);
        if (!round)
            assert_int_equal(stats().waiting_samples, LARGE_HOST_CPUS / 2);
    }
    replay_settle(replay);
    count_batch(&stalled, &counted);
    assert_int_equal(counted, sent);
    assert_int_equal(stalled, sent);
}

static void past_the_budget_only_the_largest_lane_has_its_stacks_cut(UNUSED void **state)
{
    const int flood = 2 * PARKING_BUDGET / (4 * KIB);
    replay_exec(replay, PID, copy_program(STALLING));
    replay_exec(replay, PID + 1, copy_program(ORDINARY));
    replay_sample(replay, PID + 1, 1);
    for (int i = 0; i < flood; i++)
        replay_sample(replay, PID, CAPTURED_STACKS - 1);
    replay_drain(replay);
    assert_in_range(stats().waiting_bytes, PARKING_BUDGET / 2, PARKING_BUDGET);
    int64_t stalled = 0, others = 0;
    for (count_batch(&stalled, &others); !others; count_batch(&stalled, &others))
        replay_go_on(replay);
    assert_in_range(ended(STACK_OVERDUE), flood / 2, flood - 1);

    collector_give_up_parked(replay->collector);
    assert_int_equal(stats().counts.of[KIND_CPU].samples, flood + 1);
    assert_int_equal(stats().waiting_bytes, 0);
}

static void a_process_cannot_have_its_mappings_copied_without_end(UNUSED void **state)
{
    const int mappings = 50000, samples = 2000;
    replay_exec(replay, PID, copy_program(STALLING));
    for (int i = mappings; i > 0; i--) {
        map_jit_code(PID, i);
        if (i % 1000 == 0)
            replay_drain(replay);
    }
    for (int i = 0; i < samples; i++) {
        replay_sample(replay, PID, 0);
        map_jit_code(PID, 0);
    }
    replay_drain(replay);
    assert_in_range(stats().counts.parked_samples, 1, samples / 4);
    assert_int_equal(ended(STACK_OVERDUE), samples);
}

// Makes the innermost frame, which is in the C library, JIT code.
static struct sample_record *start_jit(pid_t pid, const struct maps_entry *program)
{
    replay_exec(replay, pid, program);
    struct registers registers;
    arch_of_task(false)->load_registers(capture->stacks[0].record.registers, &registers);
    replay_map(replay, pid, mapping_at(registers.pc), &(struct maps_entry){.path = ""});
    return replay_sample(replay, pid, 0);
}

static void start_jits(int count)
{
    for (int number = 0; number < count; number++)
        start_jit(PID + number, NULL);
}

static void more_processes_than_fibers_take_turns(UNUSED void **state)
{
    start_jits(500);
    replay_settle(replay);
    assert_int_equal(stats().counts.of[KIND_CPU].samples, 500);
    assert_int_equal(ended(STACK_OVERDUE), 0);
}

static void one_cgroup_cannot_take_every_fiber(UNUSED void **state)
{
    const struct maps_entry *stalling = copy_program(STALLING);
    for (int number = 1; number <= 200; number++)
        start_jit(PID + number, stalling);
    replay_drain(replay);
    start_jit(PID, NULL)->cgroup_id = 1;
    for (replay_drain(replay); !stats().counts.of[KIND_CPU].samples;)
        replay_go_on(replay);
    assert_int_equal(stats().waiting_samples, 200);
    CLEANUP(batch_freep) struct batch *batch = replay_take_batch(replay, KIND_CPU);
    assert_int_equal(batch_thread(batch, 0)->pid, PID);
}

static void suspended_walks_can_be_given_up(UNUSED void **state)
{
    start_jits(20);
    replay_drain(replay);
    uint64_t waiting = stats().waiting_samples;
    collector_give_up_parked(replay->collector);
    assert_int_equal(stats().counts.of[KIND_CPU].samples, 20);
    assert_in_range(waiting, 1, 20);
    assert_in_range(ended(STACK_OVERDUE), 1, waiting);
    // The collector is freed with others suspended.
    start_jits(20);
    replay_drain(replay);
}

#define replay_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc == 2)
        be_captured();
    if (argc == 3)
        _exit(serve_stalling(argv[2]));
    const struct CMUnitTest tests[] = {
        replay_test(first_samples_are_parked_and_later_ones_are_not),
        replay_test(a_running_process_is_read_for_each_state_of_its_mappings),
        replay_test(a_child_that_is_gone_gets_the_mappings_of_its_parent),
        replay_test(a_reading_does_not_give_a_sample_what_was_mapped_after_it),
        replay_test(nor_if_the_record_of_that_is_still_on_its_way),
        replay_test(a_parked_sample_keeps_its_mappings_through_mmap_and_exec),
        replay_test(a_parked_sample_keeps_the_kernel_code_of_its_moment),
        replay_test(waits_that_end_while_they_are_parked_keep_their_times),
        replay_test(a_stalled_parser_costs_a_large_host_only_the_stacks_of_its_process),
        replay_test(past_the_budget_only_the_largest_lane_has_its_stacks_cut),
        replay_test(a_process_cannot_have_its_mappings_copied_without_end),
        replay_test(more_processes_than_fibers_take_turns),
        replay_test(one_cgroup_cannot_take_every_fiber),
        replay_test(suspended_walks_can_be_given_up),
    };
    capture = capture_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    capture_free(capture);
    return failures;
}
