#include "unwind/cfi.h"

#include <dwarf.h>

#include "base/alloc.h"
#include "base/text.h"

// After that many rows, the part of the range before the address is given up.
#define MAX_START_CORRECTIONS 16

// gold puts .eh_frame before its search table. libdw then overlooks the table, and reads every FDE
// into memory. With the section out of sight, it finds both through the program headers.
Dwarf_CFI *cfi_open(const struct elf_file *file)
{
    GElf_Shdr header, table_header;
    Elf_Scn *section = elf_file_find_section(file, ".eh_frame", &header);
    Elf_Scn *table = elf_file_find_section(file, ".eh_frame_hdr", &table_header);
    Dwarf_CFI *cfi = NULL;
    if (section && table && elf_ndxscn(section) < elf_ndxscn(table)) {
        GElf_Shdr nameless = header;
        nameless.sh_name = 0;
        gelf_update_shdr(section, &nameless);
        cfi = dwarf_getcfi_elf(file->elf);
        gelf_update_shdr(section, &header);
    }
    return cfi ? cfi : dwarf_getcfi_elf(file->elf);
}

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
        if (!count && operations && is_return_address)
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

// After DW_CFA_restore_state, libdw gives a row the start of the one that was remembered.
static uint64_t true_start(Dwarf_CFI *cfi, uint64_t start, uint64_t end, uint64_t address)
{
    for (int i = 0; i <= MAX_START_CORRECTIONS && start < address; i++) {
        AUTO_FREE Dwarf_Frame *frame = NULL;
        Dwarf_Addr its_end;
        if (dwarf_cfi_addrframe(cfi, start, &frame) != 0)
            break;
        dwarf_frame_info(frame, NULL, &its_end, NULL);
        if (its_end == end)
            return start;
        start = its_end;
    }
    return address;
}

bool cfi_find_rule(Dwarf_CFI *cfi, const struct arch *arch, uint64_t address,
                   struct rule_draft *draft)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    draft->start = address;
    draft->end = address + 1;
    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0) {
        // libdw's error numbers are private.
        if (!text_equal(dwarf_errmsg(dwarf_errno()), "invalid CFI section"))
            return false;
        rule_draft_only(draft, RULE_BAD);
        return true;
    }
    enum rule_kind kind = translate(frame, arch, draft);
    if (kind < RULE_STEPS)
        rule_draft_only(draft, kind);
    draft->rule.kind = kind;

    Dwarf_Addr start, end;
    dwarf_frame_info(frame, &start, &end, NULL);
    if (start <= address && address < end) {
        draft->start = true_start(cfi, start, end, address);
        draft->end = end;
    }
    return true;
}
