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

static void the_functions_of_little_code_are_all_named_at_once(void **state)
{
    struct fixture *fixture = *state;
    namer_free(fixture->namer);
    fixture->namer = namer_new(&(struct namer_options){.level = SYMBOLS_NAMES});
    uint64_t start = MIN((uintptr_t)set_up, (uintptr_t)tear_down) - (uintptr_t)__executable_start;
    *profile_mapping(fixture->profile, 1) =
        (struct profile_mapping){.start = start, .limit = start + 32 * KIB, .file_offset = start};
    ASSERT_NAMED(fixture, set_up);
    close(TAKE_FD(fixture->file.fd));
    ASSERT_NAMED(fixture, tear_down);
}

// Two functions with neither CFI nor symbols that name them.
__asm__(".pushsection .text\n"
        ".balign 64\n"
        ".type calls_bare_code, %function\n"
        "calls_bare_code:\n"
#ifdef __aarch64__
        "bl 1f; bl 2f; ret\n"
#else
        "call 1f; call 2f; ret\n"
#endif
        ".size calls_bare_code, . - calls_bare_code\n"
        "first_bare: 1: ret\n"
        "second_bare: 2: ret\n"
        ".popsection");
extern const char first_bare[], second_bare[];

static void code_that_is_analyzed_has_all_its_functions_named_at_once(void **state)
{
    struct fixture *fixture = *state;
    namer_free(fixture->namer);
    fixture->namer = namer_new(&(struct namer_options){.level = SYMBOLS_NAMES});
    profile_mapping(fixture->profile, 1)->filename = profile_add_string(fixture->profile, "/a");
    assert_string_not_equal(name_at(fixture, second_bare, NULL), "");
    close(TAKE_FD(fixture->file.fd));
    AUTO_FREE char *expected = xasprintf("a+%#tx", first_bare - __executable_start);
    assert_string_equal(name_at(fixture, first_bare, NULL), expected);
}

static void add_answer(struct name_cache *cache, uint64_t start, const char *name, uint32_t line)
{
    AUTO_BUFFER reply = {0};
    buffer_append(&reply, &(struct names_answer){start, .size = 10, .frame_count = 1},
                  sizeof(struct names_answer));
    buffer_append(&reply, &(struct names_frame){.line = line}, sizeof(struct names_frame));
    buffer_printf(&reply, "%s%c_%s%c%c", name, 0, name, 0, 0);
    assert_true(name_cache_add(cache, name_cache_use(cache, 1), reader_of(reply.data, reply.size)));
}

static const char *recall(struct name_copier *copier, uint64_t offset, struct name_memo *memo)
{
    struct profile *profile = copier->profile;
    uint32_t id = profile_add_location(profile, 0, offset);
    if (!name_copier_apply(copier, offset, memo, id))
        return "";
    uint32_t function = profile->lines.items[profile_location(profile, id)->first_line].function;
    const char *name = profile_string(profile, profile_function(profile, function)->name);
    assert_string_equal(
        profile_string(profile, profile_function(profile, function)->system_name) + 1, name);
    return name;
}

static void a_memo_never_gives_a_name_that_was_taken_back(UNUSED void **state)
{
    for (uint32_t line = 0; line < 2; line++) {
        CLEANUP(name_cache_free) struct name_cache cache = {.budget = MIB};
        CLEANUP(profile_freep) struct profile *profile = profile_new();
        CLEANUP(name_copier_free)
        struct name_copier copier = {.file = name_cache_use(&cache, 1), .profile = profile};
        struct name_memo memo = {0};
        add_answer(&cache, 100, "first", line);
        assert_string_equal(recall(&copier, 105, &memo), "first");
        add_answer(&cache, 50, "earlier", line);
        assert_string_equal(recall(&copier, 105, &memo), "first");
        name_cache_clear(&cache, name_cache_use(&cache, 1));
        add_answer(&cache, 200, "elsewhere", line);
        assert_string_equal(recall(&copier, 105, &memo), "");
        assert_string_equal(recall(&copier, 205, &memo), "elsewhere");
        add_answer(&cache, 203, "better", line);
        assert_string_equal(recall(&copier, 205, &memo), "better");
    }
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
        WITH_NAMER(the_functions_of_little_code_are_all_named_at_once),
        WITH_NAMER(code_that_is_analyzed_has_all_its_functions_named_at_once),
        cmocka_unit_test(a_memo_never_gives_a_name_that_was_taken_back),
        cmocka_unit_test(cache_stays_within_its_budget_and_keeps_what_is_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
