// Any bytes as machine code without CFI, of each architecture.
#include "code/callees.h"
#include "code/calls.h"
#include "rules.h"
#include "rules/derived.h"

#define ADDRESS 0x10000

static void derive(const struct arch *arch, struct reader bytes, bool is_generated)
{
    struct program program = {
        .arch = arch, .bytes = bytes, .address = ADDRESS, .is_generated = is_generated};
    struct derived_range range = {.start = ADDRESS,
                                  .end = ADDRESS + roundup(bytes.size + 1, RULE_PATCH_SIZE),
                                  .code_start = ADDRESS,
                                  .code_end = ADDRESS + bytes.size};
    CLEANUP(rule_tables_free) struct rule_tables tables = {0};
    derived_add_tables(&program, &range, &tables);
    check_rules(&tables.rules, arch, bytes);

    AUTO_BUFFER encoded = {0};
    rule_tables_encode(&tables, &encoded);
    struct rule_cache *cache = rule_cache_new(1);
    REQUIRE(rule_cache_add(cache, OBJECT_ID, reader_of(encoded.data, encoded.size)));
    REQUIRE(rule_cache_find(cache, OBJECT_ID, range.code_end | RULE_VIEW_DERIVED).rule);
    rule_cache_free(cache);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct arch *const architectures[] = {&arch_x86_64, &arch_i386, &arch_arm64};
    struct reader input = reader_of(data, size);
    const struct arch *arch = architectures[reader_u8(&input) % ARRAY_SIZE(architectures)];
    struct reader bytes = reader_slice(&input, reader_left(&input));
    derive(arch, bytes, false);
    derive(arch, bytes, true);

    struct program program = {.arch = arch, .bytes = bytes, .address = ADDRESS};
    for (struct reader after = bytes; after.position <= bytes.size; after.position++) {
        int64_t distance;
        uint64_t start, end;
        if (!direct_call_ends_here(arch, &after, &distance))
            continue;
        REQUIRE(call_ends_here(arch, &after));
        uint64_t site = ADDRESS + after.position - 1, target = site + 1 + distance;
        if (function_reach(&program, target, &start, &end))
            REQUIRE(call_reaches(call_reach_of(start - site, end - 1 - site), target - site));
    }
    return 0;
}
