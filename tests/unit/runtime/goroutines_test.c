#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "runtime/go/goroutines.h"

#define CODE_START 0x1000
#define CODE_SIZE 0x1000
#define COUNT 100
#define STACK_WORDS 512
#define RUNNABLE 1
#define RUNNING 2
#define WAITING 4
#define DEAD 6

// As in Go 1.26.
struct g {
    _Atomic uint64_t *low, *high;
    uint64_t guards[4], m;
    _Atomic uint64_t *sp;
    uint64_t pc;
    struct g *self;
    uint64_t saved[6];
    _Atomic uint64_t *top;
    uint64_t parameter;
    _Atomic uint64_t status;
    uint64_t id, links[3];
    _Atomic uint64_t runs;
    uint64_t rest[32];
};

// This process plays the part of a Go runtime.
struct runtime {
    struct g **list;
    uint64_t count;
    struct g *all[COUNT], gs[COUNT];
    _Atomic uint64_t stacks[COUNT][STACK_WORDS];
    struct task_reader *reader;
    atomic_bool stops;
};

static int set_up(void **state)
{
    struct runtime *runtime = *state = NEW(struct runtime);
    runtime->list = runtime->all;
    runtime->count = COUNT;
    for (size_t i = 0; i < COUNT; i++) {
        struct g *g = runtime->all[i] = &runtime->gs[i];
        g->low = g->sp = runtime->stacks[i];
        g->high = g->top = g->low + STACK_WORDS;
        g->self = g;
        g->pc = CODE_START;
        g->sp[0] = CODE_START;
        g->sp[STACK_WORDS - 1] = CODE_START;
        g->sp[1] = i;
        g->status = WAITING;
        g->id = i + 1;
    }
    struct go_process process = {.layout = {.goroutines = (uintptr_t)&runtime->list,
                                            .goroutine_count = (uintptr_t)&runtime->count,
                                            .version = 26},
                                 .code_start = CODE_START,
                                 .code_size = CODE_SIZE,
                                 .code_offset = CODE_START};
    runtime->reader = goroutine_reader_new(getpid(), &process);
    runtime->reader->max_tasks = COUNT;
    return 0;
}

static int tear_down(void **state)
{
    task_reader_free(((struct runtime *)*state)->reader);
    free(*state);
    return 0;
}

static const struct task_poll *poll(struct runtime *runtime)
{
    runtime->reader->is_dear = false;
    task_reader_poll(runtime->reader);
    assert_int_equal(runtime->reader->poll.outcome, POLL_DONE);
    return &runtime->reader->poll;
}

static void stacks_with_the_same_code_are_sent_once_and_not_read_again(void **state)
{
    struct runtime *runtime = *state;
    runtime->stacks[7][2] = CODE_START + 1;
    assert_int_equal(poll(runtime)->changes.count, COUNT);
    assert_int_equal(goroutine_reader_stacks(runtime->reader)->list.count, 2);
    assert_int_equal(poll(runtime)->changes.count, 0);
    assert_int_equal(runtime->reader->poll.seen, COUNT);
    assert_true(runtime->reader->remote.work < COUNT / 4);
}

static void each_change_of_state_is_told(void **state)
{
    struct runtime *runtime = *state;
    poll(runtime);
    runtime->gs[0].status = RUNNABLE;
    runtime->gs[1].status = RUNNING;
    runtime->gs[2].status = DEAD;
    runtime->gs[3].m = 1;
    runtime->gs[4].id = 500;
    runtime->gs[5].status |= 0x1000; // the collector is scanning it
    static const enum task_state expected[] = {TASK_RUNNABLE, TASK_BUSY, TASK_ABSENT, TASK_BUSY,
                                               TASK_SLEEPING};
    const struct task_poll *result = poll(runtime);
    assert_int_equal(result->changes.count, ARRAY_SIZE(expected));
    VEC_FOREACH (change, &result->changes) {
        assert_int_equal(change->state, expected[change->slot]);
        assert_int_equal(change->is_new, change->slot == 4);
        if (change->is_new)
            assert_string_equal(intern_bytes(&result->texts, change->name), "goroutine 500");
    }
}

static void what_makes_no_sense_or_is_past_the_limit_is_counted(void **state)
{
    struct runtime *runtime = *state;
    runtime->gs[0].self = NULL;
    runtime->gs[1].sp = runtime->stacks[0];
    runtime->gs[2].low = runtime->gs[2].sp = NULL;
    runtime->all[3] = NULL;
    runtime->count = UINT32_MAX;
    runtime->reader->max_tasks = COUNT - 10;
    const struct task_poll *result = poll(runtime);
    assert_int_equal(result->torn, 3);
    assert_int_equal(result->seen, COUNT - 10 - 4);
    assert_int_equal(result->left_out, UINT32_MAX - (COUNT - 10));
}

// Whenever it is parked, the two ends of its stack are alike.
static void *run_and_park(void *data)
{
    struct runtime *runtime = data;
    struct g *g = &runtime->gs[0];
    for (uint64_t turn = 0; !runtime->stops; turn++) {
        g->status = RUNNING;
        g->sp[0] = CODE_START + turn % CODE_SIZE;
        g->sp[STACK_WORDS - 1] = CODE_START + turn % CODE_SIZE;
        g->runs++;
        g->status = WAITING;
        for (uint64_t i = turn % 500; i > 0 && !runtime->stops;)
            i--;
    }
    return NULL;
}

static void a_stack_that_changes_while_it_is_copied_is_never_sent(void **state)
{
    struct runtime *runtime = *state;
    pthread_t thread;
    runtime->count = 1;
    assert_int_equal(pthread_create(&thread, NULL, run_and_park, runtime), 0);
    size_t mixed = 0, sent = 0;
    for (int i = 0; i < 20000 || !sent; i++) {
        poll(runtime);
        const struct goroutine_stacks *stacks = goroutine_reader_stacks(runtime->reader);
        const uint64_t *words = (const void *)stacks->bytes.items;
        sent += stacks->list.count;
        mixed += stacks->list.count && words[0] != words[STACK_WORDS - 1];
    }
    runtime->stops = true;
    pthread_join(thread, NULL);
    assert_int_equal(mixed, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(stacks_with_the_same_code_are_sent_once_and_not_read_again),
        TEST(each_change_of_state_is_told),
        TEST(what_makes_no_sense_or_is_past_the_limit_is_counted),
        TEST(a_stack_that_changes_while_it_is_copied_is_never_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
