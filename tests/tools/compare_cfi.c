// Usage: compare_cfi FILE
// Compares the rules that profd caches for a file with libdw's reading of its CFI, at both ends of
// every row, and prints the numbers of equal and of different ones.
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "rules/roots.h"
#include "rules/rule_finder.h"
#include "unwind/arch.h"
#include "unwind/rule_cache.h"

#define OBJECT_ID 1

struct comparison {
    const struct arch *arch;
    Dwarf_CFI *tables[2];
    struct rule_finder *finder;
    struct roots roots; // where profd knows better
    struct rule_cache *cache;
    long equal, different;
};

static bool fits_32_bits(Dwarf_Word value)
{
    return (int64_t)value == (int32_t)value;
}

static bool add_computed(struct rule_draft *draft, uint8_t target, enum step_kind kind,
                         const Dwarf_Op *operations, size_t count)
{
    if (count > (size_t)MAX_RULE_OPERATIONS - draft->rule.operation_count)
        return false;
    rule_draft_add(draft, target, kind, 0, draft->rule.operation_count);
    draft->steps[draft->rule.step_count - 1].operation_count = count;
    for (size_t i = 0; i < count; i++) {
        if (!fits_32_bits(operations[i].number2))
            return false;
        draft->operations[draft->rule.operation_count++] = (struct rule_operation){
            operations[i].atom, operations[i].number2, operations[i].number};
    }
    return true;
}

static bool add_cfa(Dwarf_Frame *frame, struct rule_draft *draft)
{
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
        return false;
    if (count > 1 || operations->atom != DW_OP_bregx)
        return add_computed(draft, REGISTER_CFA, STEP_VALUE_COMPUTED, operations, count);
    rule_draft_add(draft, REGISTER_CFA, STEP_VALUE, operations->number, operations->number2);
    return operations->number < REGISTER_COUNT && fits_32_bits(operations->number2);
}

static bool add_register(struct rule_draft *draft, uint8_t target, const Dwarf_Op *operations,
                         size_t count)
{
    if (count == 1 && operations->atom == DW_OP_regx) {
        bool is_tracked = operations->number < REGISTER_COUNT;
        rule_draft_add(draft, target, is_tracked ? STEP_VALUE : STEP_LOST,
                       is_tracked ? operations->number : 0, 0);
        return true;
    }
    bool is_value = operations[count - 1].atom == DW_OP_stack_value;
    count -= is_value;
    bool has_offset =
        count == 2 && operations[1].atom == DW_OP_plus_uconst && fits_32_bits(operations[1].number);
    if (operations->atom != DW_OP_call_frame_cfa || (count != 1 && !has_offset))
        return add_computed(draft, target, is_value ? STEP_VALUE_COMPUTED : STEP_SAVED_COMPUTED,
                            operations, count);
    rule_draft_add(draft, target, is_value ? STEP_VALUE : STEP_SAVED, REGISTER_CFA,
                   has_offset ? operations[1].number : 0);
    return true;
}

static enum rule_kind translate(Dwarf_Frame *frame, const struct arch *arch,
                                struct rule_draft *draft)
{
    bool is_signal;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    rule_draft_only(draft, RULE_STEPS);
    if (return_column < 0 || !add_cfa(frame, draft))
        return RULE_BAD;
    for (uint8_t target = 0; target < arch->register_count; target++) {
        bool is_return_address = target == arch->return_address;
        Dwarf_Op room[3], *operations;
        size_t count;
        if (dwarf_frame_register(frame, is_return_address ? return_column : target, room,
                                 &operations, &count) != 0)
            return RULE_BAD;
        // libdw's defaults for other registers are not the ABI's, so "undefined" counts only here.
        if (!count && operations && is_return_address && return_column == target)
            return RULE_ROOT;
        if (!count && is_return_address && return_column != target &&
            return_column < REGISTER_COUNT)
            rule_draft_add(draft, target, STEP_VALUE, return_column, 0);
        // The stack pointer is the CFA, unless a signal frame says otherwise.
        bool is_cfa = count == 2 && operations[1].atom == DW_OP_stack_value;
        if (count && !(target == arch->sp && is_cfa) &&
            !add_register(draft, target, operations, count))
            return RULE_BAD;
    }
    return is_signal ? RULE_SIGNAL_STEPS : RULE_STEPS;
}

// Returns the end of the row, or 0 if there is none.
static uint64_t ask_libdw(const struct comparison *comparison, uint64_t address,
                          struct rule_draft *draft)
{
    for (size_t i = 0; i < ARRAY_SIZE(comparison->tables); i++) {
        AUTO_FREE Dwarf_Frame *frame = NULL;
        if (!comparison->tables[i])
            continue;
        if (dwarf_cfi_addrframe(comparison->tables[i], address, &frame) == 0) {
            Dwarf_Addr end;
            dwarf_frame_info(frame, NULL, &end, NULL);
            draft->rule.kind = translate(frame, comparison->arch, draft);
            return MAX(end, address + 1);
        }
        // libdw's error numbers are private.
        if (strcmp(dwarf_errmsg(dwarf_errno()), "invalid CFI section") == 0) {
            rule_draft_only(draft, RULE_BAD);
            return address + 1;
        }
    }
    return 0;
}

static struct cached_rule ask_profd(struct comparison *comparison, uint64_t offset)
{
    if (!rule_cache_find(comparison->cache, OBJECT_ID, offset).rule) {
        CLEANUP(rule_tables_free) struct rule_tables tables = {0};
        AUTO_BUFFER encoded = {0};
        rule_finder_add_table(comparison->finder, offset, &tables);
        rule_tables_encode(&tables, &encoded);
        rule_cache_add(comparison->cache, OBJECT_ID, reader_of(encoded.data, encoded.size));
    }
    return rule_cache_find(comparison->cache, OBJECT_ID, offset);
}

// libdw cannot tell a register that is lost from one that is not mentioned, so those are left out.
static void describe(const struct rule *rule, const struct rule_operation *operations,
                     struct buffer *text)
{
    buffer_printf(text, "kind %d", rule->kind);
    for (size_t i = 0; rule->kind >= RULE_STEPS && i < rule->step_count; i++) {
        const struct rule_step *step = &rule_steps(rule)[i];
        if (step->kind == STEP_LOST)
            continue;
        buffer_printf(text, "; %d is %d of", step->target, step->kind);
        if (step->kind == STEP_SAVED || step->kind == STEP_VALUE)
            buffer_printf(text, " %d%+d", step->base, step->offset);
        for (size_t j = 0; j < step->operation_count; j++) {
            const struct rule_operation *operation = &operations[step->offset + j];
            buffer_printf(text, " %#x(%" PRId64 ",%d)", operation->code, operation->first,
                          operation->second);
        }
    }
}

static void compare(struct comparison *comparison, uint64_t offset, const struct rule_draft *draft)
{
    AUTO_BUFFER theirs = {0};
    AUTO_BUFFER ours = {0};
    struct cached_rule found = ask_profd(comparison, offset);
    if (roots_find(&comparison->roots, offset, offset + 1).start == offset)
        return;
    describe(&draft->rule, draft->operations, &theirs);
    if (found.rule)
        describe(found.rule, rule_operations(found.rule), &ours);
    if (found.cannot_return_here && rule_finder_is_call_end(comparison->finder, offset))
        buffer_puts(&ours, "; no return");
    bool is_equal = found.rule && strcmp(ours.data, theirs.data) == 0;
    comparison->equal += is_equal;
    comparison->different += !is_equal;
    if (!is_equal)
        fprintf(stderr, "%#" PRIx64 "\n  libdw: %s\n  profd: %s\n", offset, theirs.data,
                ours.data ?: "none");
}

static void compare_segment(struct comparison *comparison, const GElf_Phdr *segment)
{
    static struct rule_draft draft;
    uint64_t to_offset = segment->p_offset - segment->p_vaddr;
    for (uint64_t address = segment->p_vaddr; address < segment->p_vaddr + segment->p_filesz;) {
        uint64_t end = ask_libdw(comparison, address, &draft);
        if (end) {
            compare(comparison, address + to_offset, &draft);
            compare(comparison, end - 1 + to_offset, &draft);
        }
        address = end ?: address + 1;
    }
}

int main(int argc, char **argv)
{
    int fd = open(argv[argc - 1], O_RDONLY);
    struct elf_file *file = elf_file_open(fd, NULL);
    if (!file)
        return 1;
    Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
    static struct comparison comparison;
    comparison = (struct comparison){
        .arch = arch_of_machine(file->header.e_machine),
        .tables = {dwarf_getcfi_elf(elf_begin(fd, ELF_C_READ_MMAP, NULL)), dwarf_getcfi(dwarf)},
        .finder = rule_finder_new(file),
        .roots = roots_of(file),
        .cache = rule_cache_new(1),
    };
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            compare_segment(&comparison, segment);
    }
    printf("%ld %ld\n", comparison.equal, comparison.different);
    fflush(stdout);
    _exit(0);
}
