// What counts towards a request's timeout. The workers here only spend time.
#include "worker/client/debug_relay.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"
#include "unit.h"

#define TIMEOUT (800 * MILLISECOND)
#define HONEST_WORK (200 * MILLISECOND)
// They stretch that work to twice the timeout.
#define RIVALS 7

static int serve(const char *kind)
{
    AUTO_BUFFER request = {0};
    channel_send(WORKER_CHANNEL_FD, NULL, 0, -1, CHANNEL_NO_DEADLINE);
    channel_receive(WORKER_CHANNEL_FD, &request, KIB, NULL, CHANNEL_NO_DEADLINE);
    if (text_equal(kind, "sleeping"))
        pause();
    uint64_t end = clock_thread_cpu() + (text_equal(kind, "honest") ? HONEST_WORK : MINUTE);
    while (clock_thread_cpu() < end)
        continue;
    return channel_send(WORKER_CHANNEL_FD, &(uint64_t){0}, sizeof(uint64_t), -1,
                        CHANNEL_NO_DEADLINE);
}

static int call(const char *kind)
{
    struct worker *worker = worker_new(kind);
    struct debug_errand errand = {.supply = debug_supply_new(&(struct debug_supply_options){0}),
                                  .fd = -1};
    AUTO_BUFFER reply = {0};
    int result = debug_relay_call(worker, NULL, 0, &errand, &reply, KIB, TIMEOUT);
    debug_supply_free(errand.supply);
    worker_free(worker);
    return result;
}

static void a_worker_that_spins_or_sleeps_runs_out_of_time(UNUSED void **state)
{
    assert_int_equal(call("spinning"), -ETIMEDOUT);
    assert_int_equal(call("sleeping"), -ETIMEDOUT);
}

static void a_worker_that_waits_for_a_cpu_does_not(UNUSED void **state)
{
    if (access("/proc/self/schedstat", R_OK) < 0)
        skip();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
    pid_t rivals[RIVALS];
    for (size_t i = 0; i < RIVALS; i++) {
        rivals[i] = fork();
        assert_true(rivals[i] >= 0);
        if (rivals[i] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            while (true)
                continue;
        }
    }
    int result = call("honest");
    for (size_t i = 0; i < RIVALS; i++)
        kill(rivals[i], SIGKILL);
    while (wait(NULL) > 0)
        continue;
    assert_int_equal(result, 0);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        _exit(serve(argv[2]) < 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worker_that_spins_or_sleeps_runs_out_of_time),
        cmocka_unit_test(a_worker_that_waits_for_a_cpu_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
