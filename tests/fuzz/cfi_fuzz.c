// Any bytes as an ELF file to unwind in: .eh_frame, .debug_frame, stubs and function starts. Other
// bytes are a .debug_frame alone, which gets to its instructions much faster.
#include "rules.h"
#include "rules/cfi.h"

#define MAX_ROWS 256

static void check_section(struct reader section, const struct arch *arch)
{
    struct cfi *cfi = cfi_open_debug_frame(section, arch);
    CLEANUP(rule_set_free) struct rule_set set = {0};
    uint64_t address = 0;
    for (size_t count = 0; cfi && address != UINT64_MAX && count < MAX_ROWS; count++) {
        struct cfi_function function;
        struct cfi_rows rows;
        if (cfi_find_function(cfi, address, &function)) {
            cfi_rows_begin(&rows, &function);
            for (struct rule_draft draft; address < function.end && count++ < MAX_ROWS;
                 address = draft.end) {
                cfi_rows_find(&rows, address, &draft);
                REQUIRE(draft.start <= address && address < draft.end && draft.end <= function.end);
                rule_set_add(&set, &draft.rule, draft.operations);
            }
        }
        REQUIRE(address <= function.end);
        address = function.end;
    }
    check_rules(&set, arch, section);
    cfi_free(cfi);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = NULL;
    struct elf_file *file = fuzz_elf(data, size, &copy);
    if (file)
        check_rules_of(file);
    else
        check_section(reader_of(data, size), size % 2 ? &arch_arm64 : &arch_x86_64);
    return 0;
}
