// The namer and its real worker, on this test's own code.
#include "worker/client/namer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/thread.h"
#include "unit.h"
#include "worker/client/name_cache.h"
#include "worker/sandboxed/serve.h"

extern const char __executable_start[];

struct fixture {
    struct namer *namer;
    struct profile *profile;
    struct naming_file file;
    pthread_t saboteur;
    pid_t victim;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    fixture->namer = namer_new(&(struct namer_options){.level = SYMBOLS_FULL});
    fixture->profile = profile_new();
    profile_add_mapping(fixture->profile, (struct profile_mapping){.limit = GIB});
    AUTO_BUFFER self = {0};
    fixture->file = (struct naming_file){.id = 1, .fd = memfd_create("copy", MFD_CLOEXEC)};
    return file_read_all(AT_FDCWD, "/proc/self/exe", GIB, &self) ||
           fd_write_all(fixture->file.fd, self.data, self.size) ||
           file_stamp_take(fixture->file.fd, &fixture->file.stamp);
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    namer_free(fixture->namer);
    profile_free(fixture->profile);
    closep(&fixture->file.fd);
    return 0;
}

// The physical function's name, or "". In the code of a PIE, offsets equal addresses.
static const char *name_at(struct fixture *fixture, const void *code, uint32_t *line)
{
    struct profile *profile = fixture->profile;
    uint32_t id = profile_add_location(profile, 1, (const char *)code - __executable_start);
    namer_name(fixture->namer, profile, 1, &fixture->file, &id, NULL, 1);
    const struct profile_location *location = profile_location(profile, id);
    if (!location->line_count)
        return "";
    const struct profile_line *last =
        &profile->lines.items[location->first_line + location->line_count - 1];
    if (line)
        *line = last->line;
    return profile_string(profile, profile_function(profile, last->function)->name);
}
#define ASSERT_NAMED(fixture, function)                                                            \
    assert_string_equal(name_at(fixture, function, NULL), #function)

static void closed_file_keeps_the_names_that_were_cached(void **state)
{
    struct fixture *fixture = *state;
    ASSERT_NAMED(fixture, set_up);
    close(TAKE_FD(fixture->file.fd));
    ASSERT_NAMED(fixture, set_up);
    assert_string_equal(name_at(fixture, tear_down, NULL), "");
}

static void overwritten_file_gives_no_new_names(void **state)
{
    struct fixture *fixture = *state;
    ASSERT_NAMED(fixture, set_up);
    assert_int_equal(ftruncate(fixture->file.fd, 100), 0);
    assert_string_equal(name_at(fixture, tear_down, NULL), "");
    assert_int_equal(namer_stats(fixture->namer).files_set_aside, 0);
}

// Nothing else makes the main thread sleep while the worker is stopped.
static void wait_until_namer_waits(void)
{
    AUTO_BUFFER status = {0};
    do {
        usleep(1000);
        buffer_truncate(&status, 0);
        file_read_all(AT_FDCWD, "/proc/self/stat", KIB, &status);
    } while (!strstr(status.data, ") S "));
}

static void *kill_worker(void *fixture)
{
    wait_until_namer_waits();
    kill(((struct fixture *)fixture)->victim, SIGKILL);
    return NULL;
}

static void *set_deadline(void *fixture)
{
    wait_until_namer_waits();
    namer_set_deadline(((struct fixture *)fixture)->namer, clock_monotonic());
    return NULL;
}

static const char *name_under_attack(struct fixture *fixture, const void *code,
                                     void *(*attack)(void *), uint32_t *line)
{
    fixture->victim = namer_stats(fixture->namer).worker;
    assert_true(fixture->victim > 0 && kill(fixture->victim, SIGSTOP) == 0);
    assert_int_equal(thread_start(&fixture->saboteur, "saboteur", attack, fixture, NULL), 0);
    const char *name = name_at(fixture, code, line);
    pthread_join(fixture->saboteur, NULL);
    return name;
}

static void file_that_kills_the_worker_falls_back_step_by_step(void **state)
{
    struct fixture *fixture = *state;
    uint32_t line = 0;
    assert_string_equal(name_at(fixture, set_up, &line), "set_up");
    assert_int_not_equal(line, 0);
    assert_string_equal(name_under_attack(fixture, tear_down, kill_worker, &line), "tear_down");
    assert_int_equal(line, 0);
    assert_string_equal(name_under_attack(fixture, kill_worker, kill_worker, NULL), "kill_worker");
    assert_string_equal(name_under_attack(fixture, set_deadline, kill_worker, NULL), "");
    assert_int_equal(namer_stats(fixture->namer).files_set_aside, 1);

    fixture->file.id++;
    assert_string_equal(name_at(fixture, set_deadline, &line), "set_deadline");
    assert_int_not_equal(line, 0);
}

static void deadline_ends_a_wait_and_leaves_the_cache(void **state)
{
    struct fixture *fixture = *state;
    ASSERT_NAMED(fixture, set_up);
    assert_string_equal(name_under_attack(fixture, tear_down, set_deadline, NULL), "");
    ASSERT_NAMED(fixture, set_up);
    assert_int_equal(namer_stats(fixture->namer).worker, 0);
}

static void cache_stays_within_its_budget_and_keeps_what_is_in_use(UNUSED void **state)
{
    struct name_cache cache = {.budget = 64 * KIB};
    struct names_answer answer = {.start = 100, .size = 10};
    for (uint64_t id = 1; id < 5000; id++) {
        struct named_file *file = name_cache_use(&cache, id);
        assert_true(name_cache_add(&cache, file, reader_of(&answer, sizeof(answer))));
        assert_non_null(named_file_find(name_cache_use(&cache, 1), 109));
        assert_true(cache.memory <= cache.budget);
    }
    assert_null(named_file_find(name_cache_use(&cache, 1), 110));
    assert_null(named_file_find(name_cache_use(&cache, 2), 100));
    answer.frame_count = 1;
    assert_false(
        name_cache_add(&cache, name_cache_use(&cache, 1), reader_of(&answer, sizeof(answer))));
    name_cache_free(&cache);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        _exit(worker_serve(argv[2], &(struct error){0}) < 0);
#define WITH_NAMER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_NAMER(closed_file_keeps_the_names_that_were_cached),
        WITH_NAMER(overwritten_file_gives_no_new_names),
        WITH_NAMER(file_that_kills_the_worker_falls_back_step_by_step),
        WITH_NAMER(deadline_ends_a_wait_and_leaves_the_cache),
        cmocka_unit_test(cache_stays_within_its_budget_and_keeps_what_is_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
