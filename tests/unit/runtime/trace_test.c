#include "runtime/go/label_recipe.h"
#include "runtime/trace/thread_context.h"

#include <profd/context.h>

#include "base/buffer.h"
#include "simulation.h"
#include "unit.h"

#define AUTO_PUBLISHED CLEANUP(published_free) struct published
#define BYTES(text) reader_of(text, sizeof(text) - 1)

static void check_labels(const struct own_labels *labels, const char *expected, uint32_t dropped)
{
    AUTO_BUFFER text = {0};
    buffer_puts(&text, "");
    struct reader bytes = reader_of(labels->bytes, labels->size);
    for (struct own_label label; own_labels_next(&bytes, &label);)
        buffer_printf(&text, "%s%s=%s ", label.is_programs ? "" : "!", label.key, label.value);
    assert_string_equal(text.data, expected);
    assert_int_equal(labels->dropped, dropped);
}

static bool read_own_memory(void *out, size_t size, uint64_t address)
{
    return !remote_read(&(struct remote){.thread = getpid(), .pid = getpid()}, address, out, size)
                .failed;
}

// The recipe finds `word` at this offset from the thread pointer.
static struct simulation *run_with(struct recipe *recipe, const void *word, int64_t offset)
{
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->read = read_own_memory;
    simulation->machine.values[INPUT_THREAD_POINTER] = (uintptr_t)&word - offset;
    assert_int_equal(simulation_run(simulation), RECIPE_FINISHED);
    return simulation;
}

static struct reader output_of(struct simulation *simulation)
{
    struct reader output = reader_of(simulation->output, simulation->record.heap_size);
    return reader_at(&output, sizeof(struct recipe_head));
}

static struct thread_context_news read_record(const void *record, struct own_labels *labels)
{
    struct published published = {.keys = {(char *[]){"route", "user"}, 2, 0}};
    struct context_facts facts = {.variable.model = TLS_STATIC};
    struct simulation *simulation = run_with(thread_context_recipe(&facts), record, 0);
    own_labels_clear(labels);
    struct thread_context_news news =
        thread_context_decode(output_of(simulation), &published, labels);
    simulation_free(simulation);
    return news;
}

#define IDS "0123456789abcdefABCDEFGH"
#define ID_LABELS "!trace_id=30313233343536373839616263646566 !span_id=4142434445464748 "

static void only_a_valid_record_counts_and_zeros_are_no_ids(UNUSED void **state)
{
    struct own_labels labels;
    assert_true(read_record(IDS "\1\0\0\0", &labels).has_ids);
    check_labels(&labels, ID_LABELS, 0);
    const void *invalid[] = {IDS "\0\0\0\0", IDS "\2\0\0\0", NULL, (void *)0x10000};
    for (size_t i = 0; i < ARRAY_SIZE(invalid); i++) {
        assert_false(read_record(invalid[i], &labels).is_valid);
        check_labels(&labels, "", 0);
    }
    assert_false(read_record((uint8_t[]){[24] = 1, 0, 3, 0, 0, 1, '/'}, &labels).has_ids);
    check_labels(&labels, "route=/ ", 0);
}

static void the_last_attribute_of_a_key_wins_and_half_of_one_is_none(UNUSED void **state)
{
    struct own_labels labels;
    assert_false(read_record(IDS "\1\0\x0d\0"
                                 "\0\1x"
                                 "\1\1y"
                                 "\0\2zz"
                                 "\1\5w",
                             &labels)
                     .lacks_key);
    check_labels(&labels, ID_LABELS "user=y route=zz ", 0);
    assert_true(read_record(IDS "\1\0\6\0"
                                "\2\1x"
                                "\1\1y",
                            &labels)
                    .lacks_key);
    check_labels(&labels, ID_LABELS "user=y ", 1);
}

static void a_record_that_is_too_large_gives_only_its_ids(UNUSED void **state)
{
    struct own_labels labels;
    static char record[2 * MAX_THREAD_CONTEXT] = IDS "\1\0\xff\xff"
                                                     "\0\1x";
    read_record(record, &labels);
    check_labels(&labels, ID_LABELS, 1);
}

static void what_the_header_publishes_is_found_and_read_once(UNUSED void **state)
{
    struct published_search search = {.remote = {.thread = getpid(), .pid = getpid()}};
    published_seek(&search);
    assert_int_equal(search.address, 0);
    char longest[MAX_LABEL_VALUE + 2] = "";
    memset(longest, 'v', MAX_LABEL_VALUE + 1);
    assert_int_equal(profd_set_service("shop", longest), -EINVAL);
    assert_int_equal(profd_set_service("shop", longest + 1), 0);
    assert_int_equal(profd_set_service("again", NULL), -EALREADY);
    published_seek(&search);
    AUTO_PUBLISHED found = search.found;
    assert_string_equal(found.service_name, "shop");
    assert_string_equal(found.service_version, longest + 1);
    assert_true(found.has_thread_context);
    search.is_new = false;
    published_seek(&search);
    assert_false(search.is_new);

    // While it changes.
    ((struct profd_process_header_ *)search.address)->published_at = 0;
    search.published_at = 0;
    published_seek(&search);
    assert_false(search.is_new);
}

static void keys_keep_their_indexes_and_a_name_must_be_printable(UNUSED void **state)
{
    AUTO_PUBLISHED published = {0};
    published_parse(&published, BYTES("\x0a\x16\x0a\x14\x0a\x0c"
                                      "service.name"
                                      "\x12\x04\x0a\x02x\x1b"
                                      "\x12\x31\x0a\x1d"
                                      "threadlocal.attribute_key_map"
                                      "\x12\x10\x2a\x0e"
                                      "\x0a\x03\x0a\x01x"
                                      "\x0a\x02\x18\x01"
                                      "\x0a\x03\x0a\x01z"
                                      "\xff"));
    assert_null(published.service_name);
    assert_false(published.has_thread_context);
    assert_int_equal(published.keys.count, 3);
    assert_string_equal(published.keys.items[1], "");
    assert_string_equal(published.keys.items[2], "z");
}

struct go_string {
    const char *bytes;
    uint64_t size;
};
#define GO(text)                                                                                   \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

// Within a sample, and from outside.
static void check_go_set(unsigned minor, const void *set, const char *expected, uint32_t dropped)
{
    struct go_label_layout layout = go_label_layout_of(minor);
    const void *goroutine[64] = {0}, *system[64] = {0}, *thread[64] = {0};
    goroutine[6] = system[6] = thread;
    goroutine[layout.in_goroutine / 8] = set;
    thread[layout.current_in_thread / 8] = goroutine;
    struct simulation *simulation =
        run_with(go_label_recipe(layout), system, GOROUTINE_FROM_THREAD_POINTER);
    struct own_labels labels = {0};
    go_label_recipe_decode(output_of(simulation), (uintptr_t)system,
                           &(struct go_label_decoder){.out = &labels});
    check_labels(&labels, "", 0);
    go_label_recipe_decode(output_of(simulation), (uintptr_t)goroutine,
                           &(struct go_label_decoder){.out = &labels});
    check_labels(&labels, expected, dropped);
    simulation_free(simulation);

    own_labels_clear(&labels);
    go_labels_read(layout, &(struct remote){.thread = getpid(), .pid = getpid()}, (uintptr_t)set,
                   &labels);
    check_labels(&labels, expected, dropped);
}

static void a_slice_of_go_labels_gives_ids_and_texts(UNUSED void **state)
{
    struct go_string pairs[] = {
        GO("profile_id"), GO("00000000000000AF"), GO("empty"), {0}, GO("nul"),
        GO("a\0b"),       GO("trace_id"),         GO("short")};
    check_go_set(26, (uint64_t[]){(uintptr_t)pairs, 4}, "!span_id=00000000000000af trace_id=short ",
                 1);
}

struct go_bucket {
    uint8_t marks[GO_BUCKET_SLOTS];
    struct go_string keys[GO_BUCKET_SLOTS], values[GO_BUCKET_SLOTS];
    struct go_bucket *overflow;
};

static void a_go_map_is_read_with_its_overflow_and_old_buckets(UNUSED void **state)
{
    struct go_bucket overflow = {.marks[7] = 9, .keys[7] = GO("b"), .values[7] = GO("2")};
    struct go_bucket buckets[2] = {
        [1] = {.marks = {200}, .keys = {GO("a")}, .values = {GO("1")}, .overflow = &overflow}};
    struct go_bucket old = {
        .marks = {2, 77}, .keys = {GO("moved"), GO("c")}, .values = {GO("0"), GO("3")}};
    uint64_t map[] = {3, 1 << 8, (uintptr_t)buckets, (uintptr_t)&old};
    check_go_set(23, &(void *){map}, "a=1 b=2 c=3 ", 0);

    struct go_bucket endless = {.overflow = &endless};
    uint64_t looping[] = {3, 63 << 8, (uintptr_t)&endless, 0};
    check_go_set(23, &(void *){looping}, "", 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_valid_record_counts_and_zeros_are_no_ids),
        cmocka_unit_test(the_last_attribute_of_a_key_wins_and_half_of_one_is_none),
        cmocka_unit_test(a_record_that_is_too_large_gives_only_its_ids),
        cmocka_unit_test(what_the_header_publishes_is_found_and_read_once),
        cmocka_unit_test(keys_keep_their_indexes_and_a_name_must_be_printable),
        cmocka_unit_test(a_slice_of_go_labels_gives_ids_and_texts),
        cmocka_unit_test(a_go_map_is_read_with_its_overflow_and_old_buckets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
