#include "scratch.h"

#include "sample/event_spec.h"

// As a hybrid CPU of Intel's describes itself, with a field that is split as on AMD's.
static void describe_hybrid(const char *root)
{
    static const char *const files[][2] = {
        {"cpu_atom/type", "10\n"},
        {"cpu_atom/cpus", "4-7\n"},
        {"cpu_atom/format/event", "config:0-7\n"},
        {"cpu_atom/events/retiring", "event=0xc2\n"},
        {"cpu_core/type", "4\n"},
        {"cpu_core/cpus", "0-3\n"},
        {"cpu_core/format/event", "config:0-7,32-35\n"},
        {"cpu_core/format/umask", "config:8-15\n"},
        {"cpu_core/format/edge", "config:18\n"},
        {"cpu_core/format/ldlat", "config1:0-15\n"},
        {"cpu_core/events/retiring", "event=0x00,umask=0x80\n"},
        {"cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n"},
        {"cpu_core/events/mem-loads.unit", "loads\n"},
        {"cpu_core/events/circular", "circular\n"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        scratch_write(root, files[i][0], files[i][1]);
}

// Returns the name and each part as "TYPE:CONFIG:CONFIG1@CPUS", or the error.
static char *describe(const char *root, const char *text)
{
    CLEANUP(pmu_list_free) pmu_list pmus = {0};
    CLEANUP(event_spec_free) struct event_spec spec = {0};
    struct error error;
    pmu_list_read(root, &pmus);
    if (event_spec_parse(text, &pmus, &spec, &error) < 0)
        return xstrdup(error.text);
    struct buffer out = {0};
    buffer_puts(&out, spec.name);
    VEC_FOREACH (part, &spec.parts) {
        const struct perf_event_attr *is = &part->attributes;
        buffer_printf(&out, " %u:%llx:%llx@%02x%s%s", is->type, is->config, is->config1,
                      (uint8_t)part->cpus.bits[0], is->exclude_user ? "-user" : "",
                      is->exclude_kernel ? "-kernel" : "");
    }
    return buffer_take(&out);
}

static void expect(const char *root, const char *text, const char *wanted)
{
    AUTO_FREE char *found = describe(root, text);
    assert_string_equal(found, wanted);
}

static void generic_names_have_perfs_numbers(void **state)
{
    scratch_write(*state, "cpu/type", "4\n");
    expect(*state, "cs", "context-switches 1:3:0@ff");
    expect(*state, "cpu-cycles:u", "cycles:u 0:0:0@ff-kernel");
    expect(*state, "branch-misses:k", "branch-misses:k 0:5:0@ff-user");
    expect(*state, "instructions:uk", "instructions 0:1:0@ff");
    expect(*state, "llc-load-misses", "LLC-load-misses 3:10002:0@ff");
    expect(*state, "dTLB-stores", "dTLB-stores 3:103:0@ff");
    expect(*state, "r01C2", "r1c2 4:1c2:0@ff");
    expect(*state, "cpu/cycles/", "cpu/cycles/ 0:0:0@ff");
    expect(*state, "sched:sched_switch", "sched:sched_switch 2:0:0@ff");
}

static void a_hybrid_cpu_counts_on_each_kind_of_core(void **state)
{
    describe_hybrid(*state);
    expect(*state, "instructions", "instructions 0:a00000001:0@f0 0:400000001:0@0f");
    expect(*state, "r3c", "r3c 10:3c:0@f0 4:3c:0@0f");
    expect(*state, "retiring:u", "retiring:u 10:c2:0@f0-kernel 4:8000:0@0f-kernel");
    expect(*state, "cpu_atom/cycles/", "cpu_atom/cycles/ 0:a00000000:0@f0");
    expect(*state, "faults", "page-faults 1:2:0@ff");
}

static void terms_go_where_the_unit_says(void **state)
{
    describe_hybrid(*state);
    expect(*state, "mem-loads", "mem-loads 4:1cd:3@0f");
    expect(*state, "cpu_core/mem-loads,ldlat=30/u",
           "cpu_core/mem-loads,ldlat=30/u 4:1cd:1e@0f-kernel");
    expect(*state, "cpu_core/event=0x28f,umask=3,edge/",
           "cpu_core/event=0x28f,umask=3,edge/ 4:20004038f:0@0f");
    expect(*state, "cpu_core/config=0x1234/", "cpu_core/config=0x1234/ 4:1234:0@0f");
}

static void wrong_terms_are_refused(void **state)
{
    describe_hybrid(*state);
    expect(*state, "cpu_core/umask=256/", "the value is too large for the field umask");
    expect(*state, "cpu_core/umask=x/", "the field umask needs a number");
    expect(*state, "cpu_core/any/", "cpu_core has no event or field 'any'");
    expect(*state, "circular", "cpu_core has no event or field 'circular'");
    expect(*state, "cpu_core/edge", "'cpu_core/edge' is not written as PMU/TERMS/");
    expect(*state, "cpu_core//", "'cpu_core//' is not written as PMU/TERMS/");
    expect(*state, "mem-loads.unit", "this host has no event 'mem-loads.unit'");
    expect(*state, "r", "this host has no event 'r'");
    expect(*state, "cs,faults", "profd records one event at a time, not 'cs,faults'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(generic_names_have_perfs_numbers),
        scratch_test(a_hybrid_cpu_counts_on_each_kind_of_core),
        scratch_test(terms_go_where_the_unit_says),
        scratch_test(wrong_terms_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
