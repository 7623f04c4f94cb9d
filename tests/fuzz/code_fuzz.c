// Any bytes as machine code without CFI: x86's prologues and stubs, and the arm64 tracer.
#include "rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct arch *const architectures[] = {&arch_x86_64, &arch_i386, &arch_arm64};
    struct reader input = reader_of(data, size);
    size_t position = reader_u8(&input), function = reader_u8(&input), stubs = reader_u8(&input);
    struct reader bytes = reader_slice(&input, reader_left(&input));
    struct bare_code code = {reader_at(&bytes, position),
                             function <= position ? function : SIZE_MAX,
                             stubs <= position ? stubs : SIZE_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(architectures); i++) {
        const struct arch *arch = architectures[i];
        struct rule_draft draft = {.start = position, .end = position + 1};
        arch->rule_from_code(&code, &draft);
        REQUIRE(draft.start <= position && position < draft.end);
        CLEANUP(rule_set_free) struct rule_set set = {0};
        rule_set_add(&set, &draft.rule, draft.operations);
        check_rules(&set, arch, bytes);
        arch->follows_call(&code.bytes);
    }
    return 0;
}
