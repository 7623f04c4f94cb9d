// Usage: arm64_trace_check FILE
// For every instruction of an arm64 file that has CFI, compares the rule from tracing the code
// with the compiler's, and prints the numbers of equal, different and untraced ones.
#include <fcntl.h>
#include <stdio.h>

#include "object/elf_file.h"
#include "rules/cfi.h"
#include "unwind/arm64_trace.h"

// Where the return address lies, counted from the CFA; 0 if it is in the link register.
static int64_t return_slot(const struct rule_draft *draft)
{
    for (size_t i = 1; i < draft->rule.step_count; i++) {
        const struct rule_step *step = &draft->steps[i];
        if (step->target != ARM64_LR)
            continue;
        if (step->kind != STEP_SAVED)
            return 1;
        return step->offset - (step->base == REGISTER_CFA ? 0 : draft->steps[0].offset);
    }
    return 0;
}

static bool find_row(struct cfi *cfi, uint64_t address, struct rule_draft *draft)
{
    struct cfi_function function;
    struct cfi_rows rows;
    if (!cfi_find_function(cfi, address, &function))
        return false;
    cfi_rows_begin(&rows, &function);
    cfi_rows_find(&rows, address, draft);
    return true;
}

int main(int argc, char **argv)
{
    struct elf_file *file = elf_file_open(open(argv[argc - 1], O_RDONLY), NULL);
    struct cfi *cfi = cfi_open_eh_frame(file, &arch_arm64);
    GElf_Shdr text;
    elf_file_find_section(file, ".text", &text);
    long equal = 0, different = 0, untraced = 0;
    for (uint64_t at = 0; at < text.sh_size; at += ARM64_INSTRUCTION_SIZE) {
        static struct rule_draft compiled, traced;
        struct reader code = reader_at(&file->image, text.sh_offset + at);
        if (!find_row(cfi, text.sh_addr + at, &compiled) || compiled.rule.kind != RULE_STEPS ||
            arm64_instruction_at(&code, code.position) == 0xd503201f) // padding is never run
            continue;
        if (!arm64_trace_to_return(&code, &traced)) {
            untraced++;
            continue;
        }
        // With different bases the two cannot be compared. A return address that was saved but
        // not yet overwritten is in both places.
        if (traced.steps[0].base != compiled.steps[0].base)
            continue;
        if (traced.steps[0].offset == compiled.steps[0].offset &&
            (!return_slot(&traced) || !return_slot(&compiled) ||
             return_slot(&traced) == return_slot(&compiled))) {
            equal++;
        } else {
            different++;
            fprintf(stderr, "%lx: traced %d, %ld; compiled %d, %ld\n", text.sh_addr + at,
                    traced.steps[0].offset, return_slot(&traced), compiled.steps[0].offset,
                    return_slot(&compiled));
        }
    }
    printf("%ld %ld %ld\n", equal, different, untraced);
    return 0;
}
