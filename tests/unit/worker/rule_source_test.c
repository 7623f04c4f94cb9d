// The rule source and its real workers, on copies of this test's own program.
#include "worker/client/rule_source.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "object/lookup.h"
#include "scratch.h"
#include "stalling_worker.h"
#include "unwind/rule_tables.h"

#define MAX_OBJECTS 16
#define MAX_TICKETS 1024
#define ORDINARY 0755
#define STALLING (ORDINARY | S_ISVTX)

extern const char __executable_start[], etext[];
__attribute__((used)) const char runtime_marker[] = "a runtime";

struct fixture {
    void *directory;
    struct inbox *inbox;
    struct rule_source *source;
    struct object objects[MAX_OBJECTS];
    size_t object_count;
    bool has_come[MAX_TICKETS];
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    fixture->inbox = inbox_new(NULL);
    struct rule_source_options options = {
        .inbox = fixture->inbox,
        .symbol_groups = "absent main \n\nmain absent runtime_marker \n",
        .scale = 1,
    };
    fixture->source = rule_source_new(&options, NULL);
    return fixture->source ? scratch_create(&fixture->directory) : -1;
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    rule_source_free(fixture->source);
    inbox_free(fixture->inbox);
    for (size_t i = 0; i < fixture->object_count; i++) {
        assert_true(!fixture->objects[i].file || fixture->objects[i].file->references == 1);
        open_file_unref(fixture->objects[i].file);
        free(fixture->objects[i].runtime);
    }
    return scratch_remove(&fixture->directory);
}

static struct rule_place new_place(struct fixture *fixture, int fd, uint64_t account)
{
    struct object *object = &fixture->objects[fixture->object_count++];
    *object = (struct object){.id = fixture->object_count, .file = open_file_new(fd)};
    return (struct rule_place){.object = object,
                               .path = "test",
                               .account = account,
                               .code_start = (uintptr_t)__executable_start,
                               .code_size = etext - __executable_start,
                               .address_mask = UINT64_MAX};
}

static struct rule_place copy_of_self(struct fixture *fixture, mode_t mode, uint64_t account)
{
    AUTO_FREE char *path = xasprintf("%s/%zu", (char *)fixture->directory, fixture->object_count);
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, ORDINARY);
    assert_true(sendfile(fd, self, NULL, GIB) > 0);
    assert_int_equal(fchmod(fd, mode), 0);
    return new_place(fixture, fd, account);
}

static void note_ticket(void *fixture, uint64_t ticket)
{
    assert_in_range(ticket, 1, MAX_TICKETS - 1);
    ((struct fixture *)fixture)->has_come[ticket] = true;
}

static void await(struct fixture *fixture, uint64_t ticket)
{
    assert_int_not_equal(ticket, 0);
    while (!fixture->has_come[ticket]) {
        poll(&(struct pollfd){.fd = inbox_fd(fixture->inbox), .events = POLLIN}, 1, -1);
        inbox_deliver(fixture->inbox, note_ticket, fixture);
    }
}

// In the code of a PIE, offsets equal addresses.
static uint64_t offset_of(uint64_t address)
{
    return address - (uintptr_t)__executable_start;
}

static __attribute__((noinline)) uint64_t return_address(void)
{
    return (uintptr_t)__builtin_return_address(0);
}

#define LEAF offset_of((uintptr_t)return_address)

static __attribute__((noinline, aligned(65536))) uint64_t call_site_far_away(void)
{
    volatile uint64_t address = return_address();
    return address;
}

static __attribute__((noinline, aligned(65536))) int never_called(int number)
{
    volatile int copy = number;
    return copy * 3;
}

static const struct rule *cached(struct fixture *fixture, const struct rule_place *place,
                                 uint64_t offset)
{
    return rule_source_cached(fixture->source, place->object, offset).rule;
}

static uint64_t request(struct fixture *fixture, const struct rule_place *place, uint64_t offset)
{
    return rule_source_request(fixture->source, place, offset);
}

static size_t count_workers(const struct fixture *fixture)
{
    struct rule_source_stats stats = rule_source_stats(fixture->source);
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(stats.workers); i++)
        count += stats.workers[i] != 0;
    return count;
}

static void one_question_brings_the_rules_of_the_callers(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place alone = copy_of_self(fixture, ORDINARY, 1);
    struct rule_place guessing = copy_of_self(fixture, ORDINARY, 1);
    uint64_t words[] = {0, call_site_far_away(), UINT64_MAX};
    guessing.words = words;
    guessing.word_count = ARRAY_SIZE(words);
    uint64_t call = offset_of(words[1]) - 1, elsewhere = offset_of((uintptr_t)never_called);

    await(fixture, request(fixture, &alone, elsewhere));
    assert_null(cached(fixture, &alone, call));
    await(fixture, request(fixture, &alone, call));
    await(fixture, request(fixture, &guessing, elsewhere));
    const struct rule *asked = cached(fixture, &alone, call);
    assert_int_equal(asked->kind, RULE_STEPS);
    assert_non_null(cached(fixture, &guessing, call));
    assert_memory_equal(cached(fixture, &guessing, call), asked, rule_size(asked));
}

static void requests_share_tickets_and_outlast_the_closing_of_their_file(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place place = copy_of_self(fixture, ORDINARY, 1);
    uint64_t offsets[] = {LEAF, offset_of((uintptr_t)never_called),
                          offset_of((uintptr_t)call_site_far_away)};
    uint64_t tickets[ARRAY_SIZE(offsets)];
    for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
        tickets[i] = request(fixture, &place, offsets[i]);
    assert_int_equal(tickets[1], tickets[2]);
    assert_int_equal(request(fixture, &place, LEAF), tickets[0]);
    open_file_unref(TAKE_PTR(place.object->file));
    assert_int_equal(request(fixture, &place, 1), 0);

    for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
        await(fixture, tickets[i]);
        assert_int_equal(cached(fixture, &place, offsets[i])->kind, RULE_STEPS);
    }
    assert_int_equal(place.object->users, 0);
    assert_true(rule_source_stats(fixture->source).worker_cpu_time > 0);
}

static void a_file_is_examined_alone_or_with_its_first_rules(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place places[] = {copy_of_self(fixture, ORDINARY, 1),
                                  copy_of_self(fixture, ORDINARY, 1)};
    await(fixture, rule_source_examine(fixture->source, &places[0]));
    await(fixture, request(fixture, &places[1], LEAF));
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        const struct object *object = places[i].object;
        assert_true(object->was_examined && object->has_facts && object->facts.machine);
        assert_int_equal(object->runtime->group, 2);
        const struct found_symbol *symbols = object->runtime->lookup.symbols;
        assert_int_equal(symbols[1].address, 0);
        assert_int_equal(symbols[2].address, offset_of((uintptr_t)runtime_marker));
        assert_string_equal((const char *)symbols[2].bytes, runtime_marker);
    }
}

static void a_file_that_is_not_elf_has_no_rule_anywhere(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place place = new_place(fixture, -1, 1);
    place.object->file = open_file_from_bytes("code that a JIT has written", 27);
    await(fixture, request(fixture, &place, 1024 * GIB));
    assert_true(place.object->was_examined && !place.object->runtime);
    assert_int_equal(cached(fixture, &place, 1024 * GIB)->kind, RULE_NONE);
}

// With real code, a few dozen at once would take too long, and the file would be set aside.
static void many_questions_about_much_code_without_cfi_are_answered_in_turn(void **state)
{
    struct fixture *fixture = *state;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr code;
    } head = {{.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_DYN,
               .e_machine = EM_X86_64,
               .e_version = EV_CURRENT,
               .e_phoff = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 1},
              {PT_LOAD, PF_X, .p_filesz = 8 * MIB}};
    int fd = memfd_create("image", MFD_CLOEXEC);
    assert_int_equal(write(fd, &head, sizeof(head)), sizeof(head));
    assert_int_equal(ftruncate(fd, head.code.p_filesz), 0);
    struct rule_place place = new_place(fixture, fd, 1);

    uint64_t ticket = request(fixture, &place, 0);
    for (uint64_t offset = MIB; offset < 4 * MIB; offset += MIB)
        ticket = request(fixture, &place, offset | RULE_VIEW_DERIVED);
    await(fixture, ticket);
    assert_non_null(cached(fixture, &place, MIB | RULE_VIEW_DERIVED));
    assert_null(cached(fixture, &place, 2 * MIB | RULE_VIEW_DERIVED));
    await(fixture, request(fixture, &place, 2 * MIB | RULE_VIEW_DERIVED));
    assert_non_null(cached(fixture, &place, 2 * MIB | RULE_VIEW_DERIVED));
    assert_int_equal(rule_source_stats(fixture->source).files_set_aside, 0);
}

static void a_file_that_has_changed_gets_no_second_ticket(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place place = copy_of_self(fixture, ORDINARY, 1);
    assert_int_equal(write(place.object->file->fd, "more", 4), 4);
    await(fixture, request(fixture, &place, LEAF));
    assert_null(cached(fixture, &place, LEAF));
    uint64_t ticket = request(fixture, &place, LEAF);
    assert_true(!ticket || clock_monotonic() >= place.object->ask_again_at);
    assert_true(place.object->ask_again_at > 0);
    assert_int_equal(rule_source_stats(fixture->source).files_set_aside, 0);
}

static void a_stuck_worker_holds_up_only_its_file_which_is_then_set_aside(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place stuck = copy_of_self(fixture, ORDINARY, 1);
    struct rule_place neighbour = copy_of_self(fixture, ORDINARY, 1);
    struct rule_place also_stuck = stuck;
    also_stuck.account = 2;
    assert_int_equal(count_workers(fixture), 1);
    kill(rule_source_stats(fixture->source).workers[0], SIGSTOP);
    uint64_t tickets[] = {request(fixture, &stuck, LEAF), request(fixture, &stuck, 1),
                          request(fixture, &also_stuck, LEAF)};

    await(fixture, request(fixture, &neighbour, LEAF));
    assert_non_null(cached(fixture, &neighbour, LEAF));
    assert_false(fixture->has_come[tickets[0]]);
    assert_int_equal(count_workers(fixture), 2);

    for (size_t i = 0; i < ARRAY_SIZE(tickets); i++)
        await(fixture, tickets[i]);
    assert_null(cached(fixture, &stuck, LEAF));
    assert_int_equal(stuck.object->set_aside.failures, 1);
    assert_true(!request(fixture, &stuck, LEAF) || !object_is_set_aside(stuck.object));

    // The spare worker ends, or this does not.
    while (rule_source_stats(fixture->source).workers[1])
        usleep(10 * MILLISECOND / MICROSECOND);
}

static void an_account_full_of_slow_files_does_not_hold_up_another(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place slow[2 * FAIR_QUEUE_WORKERS], other = copy_of_self(fixture, ORDINARY, 2);
    uint64_t tickets[ARRAY_SIZE(slow)];
    for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
        slow[i] = copy_of_self(fixture, STALLING, 1);
    for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
        tickets[i] = request(fixture, &slow[i], LEAF);
    await(fixture, request(fixture, &other, LEAF));
    assert_non_null(cached(fixture, &other, LEAF));
    for (size_t i = 2; i < ARRAY_SIZE(slow); i++)
        assert_false(fixture->has_come[tickets[i]]);

    // Ending the source brings every letter that is left.
    uint64_t gathering = request(fixture, &slow[0], 1);
    rule_source_free(TAKE_PTR(fixture->source));
    inbox_deliver(fixture->inbox, note_ticket, fixture);
    for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
        assert_true(fixture->has_come[tickets[i]]);
    assert_true(!gathering || fixture->has_come[gathering]);
}

static void an_account_that_asks_too_much_is_refused_and_others_are_not(void **state)
{
    struct fixture *fixture = *state;
    struct rule_place greedy = copy_of_self(fixture, ORDINARY, 1), modest = greedy;
    modest.account = 2;
    uint64_t offset = 0;
    while (offset < GIB && request(fixture, &greedy, offset))
        offset += KIB;
    assert_in_range(offset, KIB * KIB, GIB - 1);
    assert_int_equal(rule_source_stats(fixture->source).refusals, 1);
    await(fixture, request(fixture, &modest, LEAF));
    assert_non_null(cached(fixture, &modest, LEAF));
}

// Its accounts are in debt after their first answer.
static void take_away_credit(struct fixture *fixture)
{
    rule_source_free(fixture->source);
    struct rule_source_options options = {.inbox = fixture->inbox, .scale = 1, .cpu_credit = 1};
    fixture->source = rule_source_new(&options, NULL);
    assert_non_null(fixture->source);
}

// Each needs a patch of its own. Returns how many were answered before the first refusal.
static size_t ask_cheap_questions(struct fixture *fixture, const struct rule_place *place)
{
    size_t count = 0;
    for (uint64_t ticket; count < MAX_TICKETS / 2; count++) {
        if (!(ticket = request(fixture, place, GIB + count * KIB)))
            break;
        await(fixture, ticket);
    }
    return count;
}

static void cheap_answers_use_up_the_share_of_their_account_alone(void **state)
{
    struct fixture *fixture = *state;
    take_away_credit(fixture);
    struct rule_place greedy = copy_of_self(fixture, ORDINARY, 1), modest = greedy;
    modest.account = 2;
    greedy.object->file->owner = 0;
    assert_in_range(ask_cheap_questions(fixture, &greedy), 1, MAX_TICKETS / 2 - 1);
    assert_int_equal(rule_source_stats(fixture->source).refusals, 1);
    await(fixture, request(fixture, &modest, LEAF));
    assert_non_null(cached(fixture, &modest, LEAF));
}

static void an_account_in_debt_loses_the_questions_that_it_has_queued(void **state)
{
    struct fixture *fixture = *state;
    take_away_credit(fixture);
    struct rule_place places[2 * FAIR_QUEUE_WORKERS];
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        places[i] = copy_of_self(fixture, i ? STALLING : ORDINARY, 1);
    uint64_t last = 0;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        last = request(fixture, &places[i], LEAF);
    await(fixture, last);
    const struct object *untried = places[ARRAY_SIZE(places) - 1].object;
    assert_false(untried->has_facts || untried->set_aside.failures);
}

#define source_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc == 3)
        _exit(serve_stalling(argv[2]));
    const struct CMUnitTest tests[] = {
        source_test(one_question_brings_the_rules_of_the_callers),
        source_test(requests_share_tickets_and_outlast_the_closing_of_their_file),
        source_test(a_file_is_examined_alone_or_with_its_first_rules),
        source_test(a_file_that_is_not_elf_has_no_rule_anywhere),
        source_test(many_questions_about_much_code_without_cfi_are_answered_in_turn),
        source_test(a_file_that_has_changed_gets_no_second_ticket),
        source_test(a_stuck_worker_holds_up_only_its_file_which_is_then_set_aside),
        source_test(an_account_full_of_slow_files_does_not_hold_up_another),
        source_test(an_account_that_asks_too_much_is_refused_and_others_are_not),
        source_test(cheap_answers_use_up_the_share_of_their_account_alone),
        source_test(an_account_in_debt_loses_the_questions_that_it_has_queued),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
