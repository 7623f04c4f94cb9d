#include "unit.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/kind.h"
#include "report/wait_rows.h"

#define LENGTH (10 * SECOND)

// Stacks are written from the root. A prefix gives a frame's place.
static const struct {
    const char *prefix, *binary, *file;
} PLACES[] = {
    {"k:", "[kernel.kallsyms]_stext", ""},
    {"c:", "/usr/lib/libc.so.6", ""},
    {"e:", "/usr/bin/python3.11", ""},
    {"py:", NULL, "/srv/app.py"},
    {"stdlib:", NULL, "/usr/lib/python3.11/threading.py"},
    {"h:", "/usr/bin/app", "/usr/include/c++/12/condition_variable"},
    {"j:", NULL, ""},
    {"[", NULL, ""},
    {"", "/usr/bin/app", ""},
};

#define FUTEX ";k:do_futex;k:futex_wait;k:schedule;k:__schedule"
#define MUTEX ";c:pthread_mutex_lock;c:__lll_lock_wait" FUTEX
#define CONDITION ";c:pthread_cond_wait;c:libc.so.6+0x85e00" FUTEX
#define SOCKET ";c:read;k:vfs_read;k:sock_recvmsg;k:schedule"
#define SLEEP ";c:usleep;c:clock_nanosleep;k:hrtimer_nanosleep;k:schedule"
#define EPOLL ";c:epoll_wait;k:do_epoll_wait;k:schedule"
#define PYTHON_LOCK ";e:PyObject_Vectorcall;e:PyThread_acquire_lock_timed;c:sem_wait" FUTEX
#define UNLOCK ";c:pthread_mutex_unlock;c:__lll_lock_wake;k:futex_wake;k:try_to_wake_up"
#define UNNAMED_FUTEX ";c:libc.so.6+0x90bc0;c:libc.so.6+0x85a70" FUTEX
#define THREAD "c:clone3;c:start_thread;"

// One sample for each of `threads` threads. Zeros stand for one thread that sleeps throughout.
struct scene {
    const char *stack, *state;
    const char *label; // one more key
    int threads, percent, waits;
    int pid, first_tid;
    bool is_stored, is_carried_over, is_task;
};

static uint32_t add_frame(struct profile *profile, struct intern *known, const char *text)
{
    uint32_t id = intern_add(known, text, strlen(text)) + 1;
    if (id <= profile->locations.count)
        return id;
    size_t place = 0;
    while (!text_after(text, PLACES[place].prefix))
        place++;
    const char *name = *text == '[' ? text : text_after(text, PLACES[place].prefix);
    struct profile_mapping mapping = {.filename =
                                          profile_add_string(profile, PLACES[place].binary)};
    profile_add_location(profile, mapping.filename ? profile_add_mapping(profile, mapping) : 0, 0);
    struct profile_function function = {.name = profile_add_string(profile, name),
                                        .filename =
                                            profile_add_string(profile, PLACES[place].file)};
    struct profile_line line = {.function = profile_add_function(profile, function)};
    profile_set_lines(profile, id, &line, 1);
    return id;
}

static struct profile_label label_of(struct profile *profile, const char *key, const char *text,
                                     int number)
{
    return (struct profile_label){.key = profile_add_string(profile, key),
                                  .text = profile_add_string(profile, text),
                                  .number = number};
}

static struct profile *profile_of(const struct scene *scenes)
{
    struct profile *profile = profile_new();
    kind_describe(&KINDS[KIND_WALL], profile);
    profile->duration_nanos = LENGTH;
    CLEANUP(intern_free) struct intern known = {0};
    int next_tid = 100;
    for (const struct scene *scene = scenes; scene->stack; scene++) {
        AUTO_VEC(uint32_t) stack = {0};
        AUTO_FREE char *copy = xstrdup(scene->stack);
        for (char *rest = copy; rest && *rest;) {
            uint32_t location = add_frame(profile, &known, strsep(&rest, ";"));
            vec_splice(&stack, 0, 0, &location, 1);
        }
        for (int i = 0; i < (scene->threads ?: 1); i++) {
            int tid = scene->first_tid ? scene->first_tid + i : next_tid++;
            AUTO_VEC(struct profile_label) labels = {0};
            vec_push(&labels, label_of(profile, "pid", NULL, scene->pid));
            vec_push(&labels, label_of(profile, "state", scene->state ?: "sleeping", 0));
            if (!scene->is_stored)
                vec_push(&labels, label_of(profile, scene->is_task ? "task" : "tid", NULL, tid));
            if (scene->label)
                vec_push(&labels, label_of(profile, scene->label, "1", 0));
            struct profile_sample sample = {
                profile_add_stack(profile, stack.items, stack.count),
                profile_add_label_set(profile, labels.items, labels.count)};
            int64_t values[] = {scene->waits ?: !scene->is_carried_over,
                                (int64_t)LENGTH / 100 * (scene->percent ?: 100)};
            profile_add_sample(profile, sample, values);
        }
    }
    return profile;
}

static struct call_tree *tree_of(const struct scene *scenes, bool explains_waits)
{
    CLEANUP(profile_freep) struct profile *profile = profile_of(scenes);
    struct call_tree *tree =
        call_tree_new(&(struct call_tree_options){.explains_waits = explains_waits});
    assert_int_equal(call_tree_add(tree, profile, SIDE_SHOWN, NULL), 0);
    call_tree_finish(tree);
    return tree;
}

#define SCENES(...) ((const struct scene[]){__VA_ARGS__, {0}})

static void assert_reads(const char *stack, const char *state, const char *place, const char *waker)
{
    CLEANUP(call_tree_freep) struct call_tree *tree = tree_of(SCENES({.stack = stack}), true);
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
    CLEANUP(wait_rows_free) struct wait_rows table = wait_rows_of(&outline, 0);
    assert_int_equal(table.rows.count, 1);
    assert_string_equal(table.rows.items->state, state);
    assert_string_equal(table.rows.items->place, place);
    assert_int_equal(table.rows.items->amount.of[SIDE_SHOWN], LENGTH);
    assert_int_equal(table.rows.items->wakers.count, waker != NULL);
    if (waker)
        assert_string_equal(table.rows.items->wakers.items->name, waker);
}

static void a_wait_reads_as_its_call_and_its_callers(UNUSED void **state)
{
    const char *const cases[][3] = {
        {THREAD "serve;handle;want_lock" MUTEX, "sleeping: lock",
         "pthread_mutex_lock < want_lock < handle"},
        {"app+0x10;c:__libc_start_main;main" SLEEP, "sleeping: timer", "usleep < main"},
        {"main;serve;app+0x20;app+0x30" SOCKET, "sleeping: socket", "read < serve < main"},
        {"app+0x10;c:__libc_start_main;app+0x20;app+0x30" SOCKET, "sleeping: socket",
         "read < app+0x30 < app+0x20"},
        {"main;flush;Event::Wait;TimedWait" CONDITION, "sleeping: condition",
         "pthread_cond_wait < TimedWait < Event::Wait < flush"},
        {"main;parse;k:exc_page_fault;k:io_schedule", "sleeping: page fault", "parse < main"},
        {"main;next;c:pthread_cond_wait;c:__lll_lock_wait" FUTEX, "sleeping: lock",
         "pthread_cond_wait < next < main"},
        {"main;c:ioctl;k:some_driver;k:schedule", "sleeping", "ioctl < main"},
        {"k:kthread;k:flush;k:submit_bio_wait;k:schedule", "sleeping: disk",
         "submit_bio_wait < flush < kthread"},
        {"py:serve;py:want_lock" PYTHON_LOCK, "sleeping: lock",
         "PyThread_acquire_lock_timed < want_lock < serve"},
        {"py:main;stdlib:Server.serve_forever", "sleeping: accept", "Server.serve_forever < main"},
        {"py:serve;stdlib:Queue.get;stdlib:Condition.wait" PYTHON_LOCK, "sleeping: queue",
         "Queue.get < serve"},
        {"py:serve;py:add;e:python3.11+0x10" CONDITION, "sleeping: GIL",
         "pthread_cond_wait < add < serve"},
        {"py:serve;py:select;e:PyObject_Call;PQexec;pqWait" SOCKET, "sleeping: socket",
         "PQexec < select < serve"},
        {"main.serve;main.add;sync.(*Mutex).Lock;runtime.gopark", "sleeping: lock",
         "sync.(*Mutex).Lock < main.add < main.serve"},
        {"PortalRun;heap_update;XactLockTableWait;LockAcquireExtended;app+0x10;ProcSleep;WaitLatch;"
         "WaitEventSetWait" EPOLL,
         "sleeping: lock", "XactLockTableWait < heap_update < PortalRun"},
        {THREAD "pool;c:__new_sem_wait_slow64" FUTEX, "sleeping: semaphore", "sem_wait < pool"},
        {THREAD "h:__invoke<F>;pool;h:wait<F>" CONDITION, "sleeping: condition", "wait<F> < pool"},
        {"app::add;<std::sys::Mutex>::lock_contended;c:syscall" FUTEX, "sleeping: lock",
         "<std::sys::Mutex>::lock_contended < app::add"},
        {"<&dyn core::ops::Fn>::call;app::next;<std::sys::Condvar>::wait;c:syscall" FUTEX,
         "sleeping: condition", "<std::sys::Condvar>::wait < app::next"},
        {"app::add;std::sync::mpmc::zero::Channel<T>::send;c:syscall" FUTEX, "sleeping: full queue",
         "std::sync::mpmc::zero::Channel<T>::send < app::add"},
        {"j:Object#work;j:Thread::Queue#pop" CONDITION, "sleeping: queue",
         "Thread::Queue#pop < Object#work"},
        {"j:App.Ask;j:System.Threading.Tasks.Task.Wait;j:System.Threading.Monitor.Wait" CONDITION,
         "sleeping: future", "System.Threading.Tasks.Task.Wait < App.Ask"},
        {"", "sleeping", "[no stack]"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_reads(cases[i][0], cases[i][1], cases[i][2], NULL);
}

static void a_waker_reads_the_same_way(UNUSED void **state)
{
    const char *const cases[][2] = {
        {THREAD "serve;hold_lock" UNLOCK, "pthread_mutex_unlock < hold_lock < serve"},
        {"[interrupt];k:hrtimer_interrupt;k:hrtimer_wakeup;k:wake_up_process;k:try_to_wake_up",
         "hrtimer_wakeup < [interrupt]"},
        {THREAD "hold_lock;c:__pthread_mutex_unlock_usercnt;k:futex_wake",
         "pthread_mutex_unlock < hold_lock"},
        {"c:libc.so.6+0x10;c:libc.so.6+0x20;hold_lock;c:libc.so.6+0x30;k:futex_wake", "hold_lock"},
        {"[psql];k:sock_def_readable;k:__wake_up_common", "sock_def_readable < [psql]"},
        {"k:do_group_exit;k:do_exit;k:complete_signal;k:try_to_wake_up", "do_exit"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *stack = xasprintf("main" MUTEX ";[woken by];%s", cases[i][0]);
        assert_reads(stack, "sleeping: lock", "pthread_mutex_lock < main", cases[i][1]);
    }
}

static void running_time_reads_the_same_way(UNUSED void **state)
{
    CLEANUP(call_tree_freep)
    struct call_tree *tree =
        tree_of(SCENES({"main;first;spin", "running", .percent = 50},
                       {"main;second;spin", "running", .percent = 40},
                       {"py:serve;py:add;e:python3.11+0x10", "running", .percent = 10},
                       {"py:serve;py:add;e:PyNumber_Add", "running", .percent = 10},
                       {"main;c:write;k:vfs_write", "running", .percent = 5}),
                true);
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
    CLEANUP(wait_rows_free) struct wait_rows table = wait_rows_of(&outline, 0);
    const char *const places[] = {"spin < first < main", "spin < second < main", "add < serve",
                                  "write < main"};
    assert_int_equal(table.rows.count, ARRAY_SIZE(places));
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        assert_string_equal(table.rows.items[i].place, places[i]);
}

static void a_wakers_functions_get_none_of_the_waiters_time(UNUSED void **state)
{
    for (int explains = 0; explains < 2; explains++) {
        CLEANUP(call_tree_freep)
        struct call_tree *tree =
            tree_of(SCENES({.stack = "main;want" MUTEX ";[woken by];main;hold" UNLOCK},
                           {.stack = "main;hold", .state = "running", .percent = 10}),
                    explains);
        AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
        AUTO_FREE function_rows functions = {0};
        outline_functions(&outline, 0, &functions);
        int64_t selves = 0, hold = 0;
        VEC_FOREACH (function, &functions) {
            selves += function->self.of[SIDE_SHOWN];
            hold += text_equal(function->name, "hold") ? function->total.of[SIDE_SHOWN] : 0;
            assert_string_not_equal(function->name, "pthread_mutex_unlock");
        }
        assert_int_equal(hold, LENGTH / 10);
        assert_int_equal(selves, LENGTH + LENGTH / 10);
    }
}

// The share of one thread's time that is set aside beside a busy thread of another process.
static int idle_percent(const struct scene *scenes)
{
    AUTO_VEC(struct scene) all = {0};
    while (scenes->stack)
        vec_push(&all, *scenes++);
    vec_push(&all, {.stack = "main;work", .state = "running", .pid = 9});
    vec_push(&all, {0});
    CLEANUP(call_tree_freep) struct call_tree *tree = tree_of(all.items, true);
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
    assert_int_equal(outline.rows.items->total.of[SIDE_SHOWN] + tree->idle.of[SIDE_SHOWN],
                     tree->sides[SIDE_SHOWN].unfiltered_total);
    return (int)(tree->idle.of[SIDE_SHOWN] / (int64_t)(LENGTH / 100));
}

#define IDLE_PERCENT(...) idle_percent(SCENES(__VA_ARGS__))
#define NEXT_JOB THREAD "pool;next_job" CONDITION

static void threads_that_wait_for_work_are_idle(UNUSED void **state)
{
    assert_int_equal(IDLE_PERCENT({NEXT_JOB, .threads = 8, .waits = 500}), 800);
    assert_int_equal(IDLE_PERCENT({THREAD "beat" SLEEP, .threads = 3}), 300);
    assert_int_equal(IDLE_PERCENT({THREAD "handle_connection" SOCKET, .threads = 50}), 5000);
    assert_int_equal(IDLE_PERCENT({THREAD "pool" UNNAMED_FUTEX, .threads = 8, .waits = 500}), 800);
    assert_int_equal(IDLE_PERCENT({THREAD "e:python3.11+0x10;c:poll;k:do_sys_poll", .waits = 1}),
                     100);
    assert_int_equal(IDLE_PERCENT({"main;c:pthread_join" FUTEX, .waits = 1}), 100);
    // A busy thread of the same pool.
    assert_int_equal(IDLE_PERCENT({NEXT_JOB, .waits = 1}, {NEXT_JOB, .percent = 30, .first_tid = 1},
                                  {THREAD "pool;job" SLEEP, .percent = 70, .first_tid = 1}),
                     130);
    assert_int_equal(IDLE_PERCENT({"main.beat;time.Sleep", .threads = 100, .percent = 60,
                                   .waits = 6, .is_task = true}),
                     6000);
    // Only a runtime's frames, and a known loop, however briefly.
    assert_int_equal(
        IDLE_PERCENT({THREAD "j:java.lang.Thread.run;"
                             "j:java.util.concurrent.LinkedBlockingQueue.take" CONDITION,
                      .percent = 5}),
        5);
    assert_int_equal(IDLE_PERCENT({"PostgresMain;pq_getbyte;app+0x10;secure_read" EPOLL,
                                   .percent = 5, .waits = 99}),
                     5);
    assert_int_equal(IDLE_PERCENT({"main.worker;runtime.chanrecv2;runtime.gopark", .threads = 2000,
                                   .is_task = true}),
                     200000);
    assert_int_equal(IDLE_PERCENT({"main" SLEEP, .is_stored = true, .is_carried_over = true}), 100);
}

static void threads_that_are_held_up_are_never_idle(UNUSED void **state)
{
    const struct scene scenes[] = {
        {THREAD "transfer" MUTEX, .threads = 50},
        {THREAD "transfer" MUTEX, .is_stored = true, .is_carried_over = true},
        {THREAD "transfer;c:syscall" FUTEX, .threads = 50},
        {"py:transfer" PYTHON_LOCK, .threads = 50},
        {"main.add;sync.(*Mutex).Lock;runtime.gopark", .threads = 50, .is_task = true},
        {THREAD "save;c:fsync;k:vfs_fsync", .threads = 50},
        {THREAD "serve;Pool::Acquire" CONDITION, .threads = 50},
        {"main" SLEEP, .threads = 2},
        {"main" SLEEP, .is_carried_over = true},
        {THREAD "client" SOCKET, .threads = 40},
        {THREAD "serve;route;handle;query;get" SOCKET, .threads = 500},
        {"main.fetch;net/http.(*Client).do;runtime.selectgo", .threads = 500, .is_task = true},
        {"py:serve;py:query", .threads = 20, .is_task = true},
        {"py:getConnection;stdlib:Queue.get" PYTHON_LOCK, .threads = 50},
        {THREAD "transfer;c:libc.so.6+0x10" FUTEX, .threads = 50},
        {THREAD "transfer;c:pthread_once" UNNAMED_FUTEX, .threads = 50},
        {THREAD "client" SOCKET, .threads = 50, .waits = 20},
        {THREAD "serve;route;handle;query;get" CONDITION, .threads = 50, .waits = 20},
        {"main.fetch;net/http.Get;runtime.selectgo", .threads = 50, .waits = 20, .is_task = true},
        {"main.fetch;net.(*conn).Read", .threads = 500, .waits = 20, .is_task = true},
        {"main.serve;time.Sleep", .threads = 2000, .percent = 10, .is_task = true},
        {"main.retry;time.Sleep", .threads = 20, .waits = 20, .is_task = true},
        {"[truncated];get" CONDITION, .waits = 20},
        {NEXT_JOB, .percent = 30},
        {NEXT_JOB, .state = "runnable"},
        {NEXT_JOB, .label = "call"},
        {NEXT_JOB, .label = "trace_id"},
        {"PostmasterMain;CheckpointerMain;LWLockAcquire;c:sem_wait" FUTEX, .threads = 5},
        {"main;ngx_process_events_and_timers;app+0x10" SLEEP, .waits = 20},
    };
    for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
        if (IDLE_PERCENT(scenes[i]))
            fail_msg("case %zu is idle: %s", i, scenes[i].stack);
    }
}

static void idle_time_is_shown_if_there_is_nothing_else(UNUSED void **state)
{
    assert_reads(NEXT_JOB, "sleeping: condition", "pthread_cond_wait < next_job < pool", NULL);
}

static void the_heading_counts_states_and_names_what_is_left_out(UNUSED void **state)
{
    CLEANUP(call_tree_freep)
    struct call_tree *tree =
        tree_of(SCENES({NEXT_JOB, .threads = 4}, {"main" MUTEX, .percent = 20},
                       {"main" SLEEP, .percent = 10}, {"main", .state = "throttled", .percent = 5},
                       {"main", .state = "running"}),
                true);
    CLEANUP(string_list_free) string_list lines = {0};
    word_waits(tree, &lines);
    assert_int_equal(lines.count, 2);
    assert_string_equal(lines.items[0],
                        "running 10.0s, sleeping 3.00s (lock 2.00s, timer 1.00s), throttled 500ms");
    assert_string_equal(lines.items[1],
                        "idle, left out: 40.0s (40.0s in pthread_cond_wait < next_job)");
}

static void any_stacks_keep_their_total(UNUSED void **state)
{
    const char *const frames[] = {
        "main",       "app+0x10",         "[woken by]",   "[truncated]", "[running]",
        "k:schedule", "k:do_futex",       "k:do_exit",    "c:read",      "c:pthread_cond_wait",
        "e:take_gil", "stdlib:Queue.get", "py:serve",     "WaitLatch",   "pq_getbyte",
        "aeMain",     "runtime.selectgo", "runtime.stopm"};
    const char *const states[] = {"sleeping", "sleeping", "running", "runnable", "odd"};
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        char stacks[6][256] = {""};
        struct scene scenes[ARRAY_SIZE(stacks) + 1] = {0};
        for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
            for (uint64_t depth = next_random(&seed) % 8, used = 0; depth; depth--)
                used += sprintf(stacks[i] + used, "%s;",
                                frames[next_random(&seed) % ARRAY_SIZE(frames)]);
            scenes[i] = (struct scene){stacks[i], states[next_random(&seed) % ARRAY_SIZE(states)],
                                       .is_task = next_random(&seed) % 2};
        }
        CLEANUP(call_tree_freep) struct call_tree *tree = tree_of(scenes, true);
        AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
        CLEANUP(wait_rows_free) struct wait_rows table = wait_rows_of(&outline, 0);
        int64_t total = tree->idle.of[SIDE_SHOWN] + outline.rows.items->self.of[SIDE_SHOWN];
        VEC_FOREACH (row, &table.rows)
            total += row->amount.of[SIDE_SHOWN];
        assert_int_equal(total, ARRAY_SIZE(stacks) * LENGTH);
        AUTO_FREE uint32_t *owners = wait_owners_of(tree);
        for (size_t i = 0; i < tree->cells.count; i++)
            assert_true(owners[i] <= tree->cells.items[i].node);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_reads_as_its_call_and_its_callers),
        cmocka_unit_test(a_waker_reads_the_same_way),
        cmocka_unit_test(running_time_reads_the_same_way),
        cmocka_unit_test(a_wakers_functions_get_none_of_the_waiters_time),
        cmocka_unit_test(threads_that_wait_for_work_are_idle),
        cmocka_unit_test(threads_that_are_held_up_are_never_idle),
        cmocka_unit_test(idle_time_is_shown_if_there_is_nothing_else),
        cmocka_unit_test(the_heading_counts_states_and_names_what_is_left_out),
        cmocka_unit_test(any_stacks_keep_their_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
