#include "unit.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "symbol/kernel_images.h"
#include "symbol/kernel_jit.h"
#include "symbol/kernel_namer.h"

static const char core_symbols[] = "0000000000000000 A fixed_percpu_data\n"
                                   "ffffffff9a000000 T _stext\n"
                                   "ffffffff9a000100 T __pfx_schedule\n"
                                   "ffffffff9a000110 T schedule\n"
                                   "ffffffff9a000110 t schedule_alias\n"
                                   "ffffffff9a000200 W schedule_tail\n"
                                   "ffffffff9a000300 T _etext\n"
                                   "ffffffff9b000000 T start_kernel\n";

static void write_proc_file(const char *root, const char *name, const char *first,
                            const char *second)
{
    AUTO_FREE char *path = xasprintf("%s/proc/%s", root, name);
    CLEANUP(fclosep) FILE *file = fopen(path, "w");
    assert_true(file && fprintf(file, "%s%s", first, second) >= 0);
}

static int make_root(void **state)
{
    *state = mkdtemp(xstrdup("/tmp/profd-kernel-XXXXXX"));
    AUTO_FREE char *path = xasprintf("%s/proc", (char *)*state);
    return mkdir(path, 0700);
}

static int remove_root(void **state)
{
    AUTO_FREE char *root = *state;
    const char *names[] = {"proc/kallsyms", "proc/modules", "proc", ""};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", root, names[i]);
        remove(path);
    }
    return 0;
}

static void assert_function(const struct kernel_image *image, uint64_t address, const char *wanted)
{
    char name[KALLSYMS_NAME_SIZE];
    assert_non_null(image);
    assert_int_equal(kallsyms_table_find(&image->functions, address, name), !!*wanted);
    assert_string_equal(name, wanted);
}

static void a_table_gives_back_every_name(UNUSED void **state)
{
    enum {
        COUNT = 2000
    };
    static char names[COUNT][400];
    static uint64_t starts[COUNT + 1];
    struct kernel_image image = {0};
    uint64_t seed = 1;
    starts[0] = 0xffff800008000000;
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof(names[i]), "f%0*d", (int)(next_random(&seed) % 390), i);
        starts[i + 1] = starts[i] + 1 + (next_random(&seed) >> (8 + next_random(&seed) % 32));
        kallsyms_table_add(&image.functions, starts[i], names[i]);
    }
    assert_function(&image, starts[0] - 1, "");
    for (int i = 0; i < COUNT; i++) {
        assert_function(&image, starts[i], names[i]);
        assert_function(&image, starts[i + 1] - 1, names[i]);
    }
    kallsyms_table_free(&image.functions);
}

static void padding_and_aliases_belong_to_their_function(void **state)
{
    write_proc_file(*state, "kallsyms", core_symbols, "nonsense\n\n12 T\n");
    struct kernel_images *images = kernel_images_new(*state, NULL, NULL);
    const struct kernel_image *core = kernel_images_core(images);
    assert_function(core, 0xffffffff9a000050, "");
    assert_function(core, 0xffffffff9a000104, "schedule");
    assert_function(core, 0xffffffff9a0001ff, "schedule");
    assert_function(core, 0xffffffff9a000200, "schedule_tail");
    assert_int_equal(core->limit - core->start, 0x300);
    kernel_images_free(images);
}

static void hidden_addresses_leave_no_image(void **state)
{
    write_proc_file(*state, "kallsyms", "0000000000000000 T _stext\n0000000000000000 T f\n",
                    "0000000000000000 T _etext\n");
    struct kernel_images *images = kernel_images_new(*state, NULL, NULL);
    assert_null(kernel_images_core(images));
    kernel_images_free(images);
}

#define MODULE_START 0xffffffffc0100000

// The module that a sample at this time is put down to, or NULL.
static const struct kernel_image *module_at(struct module_watch *watch,
                                            struct kernel_images *images, uint64_t time)
{
    uint32_t instance, offset;
    if (!module_pin_split(module_watch_pin(watch, MODULE_START + 8, time), &instance, &offset))
        return NULL;
    assert_int_equal(offset, 8);
    kernel_images_list_modules(images);
    return kernel_images_find_module(images, instance);
}

static void a_module_keeps_its_names_and_lends_them_to_no_other(void **state)
{
    const uint64_t base = MODULE_START;
    write_proc_file(*state, "modules", "old 65536 0 - Live 0xffffffffc0100000 (E)\n", "");
    write_proc_file(*state, "kallsyms", core_symbols,
                    "ffffffffc0100080 t old_second\t[old]\n"
                    "ffffffffc0101000 r old_data\t[old]\n"
                    "ffffffffc0100000 t old_first\t[old]\n");
    struct module_watch *watch = module_watch_new(*state);
    struct kernel_images *images = kernel_images_new(*state, NULL, NULL);
    const struct kernel_image *old = module_at(watch, images, clock_monotonic());
    assert_function(old, base + 0x7f, "old_first");
    assert_function(old, base + 0x80, "old_second");
    assert_function(old, base + 0x1000, "");
    assert_int_equal(old->limit, base + 2 * (uint64_t)getpagesize());
    assert_true(module_watch_take_news(watch));
    assert_false(module_watch_take_news(watch));

    uint32_t old_instance = old->instance;
    uint64_t before_the_change = clock_monotonic();
    write_proc_file(*state, "modules", "new 65536 1 a,b, Live 0xffffffffc0100000\n", "");
    write_proc_file(*state, "kallsyms", core_symbols, "ffffffffc0100000 T new_only\t[new]\n");
    assert_null(module_at(watch, images, before_the_change));
    assert_function(module_at(watch, images, clock_monotonic()), base + 0x80, "new_only");
    assert_function(kernel_images_find_module(images, old_instance), base + 0x80, "old_second");
    kernel_images_free(images);
    module_watch_free(watch);
}

static void reused_jit_memory_keeps_the_name_of_its_moment(UNUSED void **state)
{
    const uint64_t start = 0xffff123400001000;
    const char *names[] = {"earlier", "first", "second"};
    uint64_t pinned[ARRAY_SIZE(names)];
    uint32_t offset;
    struct kernel_jit *jit = kernel_jit_new(SYMBOLS_FULL);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (i > 0)
            kernel_jit_note(jit, start + i, 0x40, names[i], false, 10 * i);
        pinned[i] = kernel_jit_pin(jit, start + 0x10);
        kernel_jit_note(jit, start + i, 0x40, names[i], true, 10 * i + 5);
    }
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        assert_string_equal(kernel_jit_find(jit, pinned[i], &offset)->symbol, names[i]);
        assert_int_equal(offset, 0x10 - i);
    }
    assert_null(kernel_jit_find(jit, kernel_jit_pin(jit, start + 0x40), &offset));
    kernel_jit_expire(jit, 20);
    assert_null(kernel_jit_find(jit, pinned[1], &offset));
    assert_non_null(kernel_jit_find(jit, pinned[2], &offset));
    kernel_jit_free(jit);
}

static uint64_t running_kernels_symbol(const char *name)
{
    CLEANUP(fclosep) FILE *file = fopen("/proc/kallsyms", "r");
    struct kallsyms_line line;
    char text[1024];
    while (file && fgets(text, sizeof(text), file)) {
        if (kallsyms_parse_line(text, &line) && text_equal(line.name, name))
            return line.address;
    }
    return 0;
}

static void the_running_kernel_is_named_and_rebased(UNUSED void **state)
{
    uint64_t start = running_kernels_symbol("_stext");
    if (!start) {
        print_message("kptr_restrict hides the kernel's addresses\n");
        skip();
    }
    const uint64_t addresses[] = {running_kernels_symbol("vfs_read") + 4, 0xffff123456789000};
    uint32_t ids[2];
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    struct kernel_namer *namer = kernel_namer_new(SYMBOLS_FULL);
    kernel_namer_locate(namer, profile, addresses, (struct name_memo[2]){0}, ids, 2);
    kernel_namer_free(namer);

    const struct profile_location *known = profile_location(profile, ids[0]);
    uint32_t function = profile->lines.items[known->first_line].function;
    assert_string_equal(profile_string(profile, profile_function(profile, function)->name),
                        "vfs_read");
    assert_int_equal(known->address, 0xffffffff81000000 + addresses[0] - start);
    assert_int_equal(profile_location(profile, ids[1])->address, 0xffffffff80000000);
    assert_int_equal(profile_location(profile, ids[1])->line_count, 0);
}

#define WITH_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_gives_back_every_name),
        WITH_ROOT(padding_and_aliases_belong_to_their_function),
        WITH_ROOT(hidden_addresses_leave_no_image),
        WITH_ROOT(a_module_keeps_its_names_and_lends_them_to_no_other),
        cmocka_unit_test(reused_jit_memory_keeps_the_name_of_its_moment),
        cmocka_unit_test(the_running_kernel_is_named_and_rebased),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
