#include "base/errand.h"

#include <poll.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "unit.h"

enum outcome {
    PENDING,
    SUCCEEDED,
    FAILED
};

static struct inbox *inbox;
static struct errand_runner *runner;
static uint64_t member;
static sem_t hanging, released, discarded;

static void do_nothing(UNUSED void *data)
{
}

static void hang(UNUSED void *data)
{
    sem_post(&hanging);
    sem_wait(&released);
}

static void discard(void *data)
{
    free(data);
    sem_post(&discarded);
}

static void note(void *outcome, void *data)
{
    *(enum outcome *)outcome = data ? SUCCEEDED : FAILED;
    free(data);
}

static void start(void (*run)(void *), uint64_t resource, uint64_t account, uint64_t timeout,
                  enum outcome *outcome)
{
    *outcome = PENDING;
    errand_start(runner, &(struct errand){.run = run,
                                          .discard = discard,
                                          .data = NEW(int),
                                          .done = note,
                                          .context = outcome,
                                          .resource = resource,
                                          .account = account,
                                          .member = member,
                                          .timeout = timeout});
}

static enum outcome await(const enum outcome *outcome)
{
    while (*outcome == PENDING) {
        poll(&(struct pollfd){inbox_fd(inbox), POLLIN, 0}, 1,
             clock_poll_timeout(errand_runner_tend(runner)));
        inbox_deliver(inbox, NULL, NULL);
    }
    return *outcome;
}

static enum outcome try_quick(uint64_t resource, uint64_t account)
{
    enum outcome outcome;
    start(do_nothing, resource, account, MINUTE, &outcome);
    return await(&outcome);
}

static void get_stuck(uint64_t resource, uint64_t account)
{
    enum outcome outcome;
    start(hang, resource, account, MILLISECOND, &outcome);
    assert_int_equal(await(&outcome), FAILED);
}

static void release(int count)
{
    for (int i = 0; i < count; i++) {
        sem_post(&released);
        sem_wait(&discarded);
    }
}

static int set_up(UNUSED void **state)
{
    member = 0;
    inbox = inbox_new(NULL);
    runner = errand_runner_new(inbox);
    return sem_init(&hanging, 0, 0) | sem_init(&released, 0, 0) | sem_init(&discarded, 0, 0);
}

static int tear_down(UNUSED void **state)
{
    errand_runner_free(TAKE_PTR(runner));
    inbox_free(inbox);
    return 0;
}

static void a_slow_errand_holds_up_no_other(UNUSED void **state)
{
    enum outcome slow;
    start(hang, 1, 1, MINUTE, &slow);
    assert_int_equal(try_quick(1, 1), SUCCEEDED);
    assert_int_equal(slow, PENDING);
    sem_post(&released);
    assert_int_equal(await(&slow), SUCCEEDED);
}

static void a_stuck_errand_fails_only_its_members_others_for_that_resource(UNUSED void **state)
{
    get_stuck(1, 1);
    assert_int_equal(try_quick(1, 1), FAILED);
    sem_wait(&discarded);
    assert_int_equal(try_quick(2, 1), SUCCEEDED);
    assert_int_equal(try_quick(1, 2), SUCCEEDED);
    release(1);
    while (try_quick(1, 1) == FAILED)
        usleep(1000);
}

static void one_stuck_member_does_not_fail_its_account_but_four_do(UNUSED void **state)
{
    for (member = 0; member < 4; member++) {
        assert_int_equal(try_quick(1, 1), SUCCEEDED);
        get_stuck(1, 1);
    }
    assert_int_equal(try_quick(1, 1), FAILED);
    sem_wait(&discarded);
    release(4);
}

static void one_account_cannot_take_every_thread(UNUSED void **state)
{
    for (int resource = 0; resource < 100; resource++)
        get_stuck(resource, 1);
    assert_int_equal(try_quick(1000, 2), SUCCEEDED);
    int refused;
    sem_getvalue(&discarded, &refused);
    assert_int_equal(refused, 100 - 16);
    while (sem_trywait(&discarded) == 0)
        continue;
    release(16);
}

static void one_resource_cannot_take_every_thread(UNUSED void **state)
{
    for (int account = 0; account < 100; account++)
        get_stuck(1, account);
    assert_int_equal(try_quick(2, 1), SUCCEEDED);
    while (sem_trywait(&discarded) == 0)
        continue;
    release(8);
}

static void one_account_cannot_keep_a_resource_from_others(UNUSED void **state)
{
    enum outcome slow[20];
    for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
        start(hang, 1, 1, MINUTE, &slow[i]);
    assert_int_equal(try_quick(1, 2), SUCCEEDED);
    for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
        sem_post(&released);
    for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
        assert_int_equal(await(&slow[i]), SUCCEEDED);
}

static void freeing_a_runner_fails_what_is_under_way(UNUSED void **state)
{
    enum outcome running;
    start(hang, 1, 1, MINUTE, &running);
    sem_wait(&hanging);
    errand_runner_free(TAKE_PTR(runner));
    inbox_deliver(inbox, NULL, NULL);
    assert_int_equal(running, FAILED);
    release(1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_slow_errand_holds_up_no_other),
        TEST(a_stuck_errand_fails_only_its_members_others_for_that_resource),
        TEST(one_stuck_member_does_not_fail_its_account_but_four_do),
        TEST(one_account_cannot_take_every_thread),
        TEST(one_resource_cannot_take_every_thread),
        TEST(one_account_cannot_keep_a_resource_from_others),
        TEST(freeing_a_runner_fails_what_is_under_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
