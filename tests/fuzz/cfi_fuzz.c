// Any bytes as an ELF file to unwind in: .eh_frame, .debug_frame, stubs and function starts.
#include "rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = NULL;
    struct elf_file *file = fuzz_elf(data, size, &copy);
    if (file)
        check_rules_of(file);
    return 0;
}
