#include "symbol/demangle.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "unit.h"

static void assert_reads(const char *symbol, const char *expected)
{
    AUTO_FREE char *name = demangle(symbol);
    assert_string_equal(name ? name : symbol, expected);
}

static void cxx_loses_its_parameters(UNUSED void **state)
{
    assert_reads("_ZNK4shop4Cart5totalEi", "shop::Cart::total");
    assert_reads("_ZN4shop3sumIlEET_S1_.isra.0", "shop::sum<long>");
    assert_reads("_ZN4shop4callIJilEEEvDpT_", "shop::call<int, long>");
    assert_reads("_Zebra", "_Zebra");
}

static void both_rust_schemes_lose_their_hashes(UNUSED void **state)
{
    assert_reads("_ZN5tally14Tally$LT$K$GT$3add17h0123456789abcdefE", "tally::Tally<K>::add");
    assert_reads("_ZN5tally4main17h0123456789abcdefE.llvm.123", "tally::main");
    assert_reads("_RNvNtCs1234_5tally5count3add", "tally::count::add");
    assert_reads("_RNvC0a1b", "_RNvC0a1b");
}

static void compilers_copies_take_the_name_of_the_original(UNUSED void **state)
{
    assert_reads("parse.part.0.constprop.1", "parse");
    assert_reads("parse.cold", "parse");
    assert_reads("main.coldStart", "main.coldStart");
    assert_reads("runtime.main", "runtime.main");
}

static void name_of_2000_characters_is_demangled_or_left_alone(UNUSED void **state)
{
    AUTO_BUFFER symbol = {0};
    buffer_puts(&symbol, "_ZN");
    for (int i = 0; i < 400; i++)
        buffer_puts(&symbol, "4deep");
    buffer_puts(&symbol, "Ev");
    AUTO_FREE char *name = demangle(symbol.data);
    assert_true(!name || strlen(name) == 400 * strlen("deep::") - 2);
}

// Each level is a pair of the one before: f<PREFIX P<P<...>, P<...>>>.
static void assert_doubling_is_left_alone(const char *prefix)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const int levels = 60;
    AUTO_BUFFER symbol = {0};
    buffer_printf(&symbol, "_Z1fI%s1PI", prefix);
    for (int i = 0; i < levels; i++)
        buffer_puts(&symbol, "S0_I");
    buffer_puts(&symbol, "iiE");
    for (int i = 1; i <= levels; i++)
        buffer_printf(&symbol, "S%c%c_E", digits[i / 36], digits[i % 36]);
    buffer_puts(&symbol, "Evv");
    assert_null(demangle(symbol.data));
}

static void name_that_expands_without_end_is_left_alone(UNUSED void **state)
{
    assert_doubling_is_left_alone("");
    assert_doubling_is_left_alone("Dp");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cxx_loses_its_parameters),
        cmocka_unit_test(both_rust_schemes_lose_their_hashes),
        cmocka_unit_test(compilers_copies_take_the_name_of_the_original),
        cmocka_unit_test(name_of_2000_characters_is_demangled_or_left_alone),
        cmocka_unit_test(name_that_expands_without_end_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
