#include "rules/cfi_expression.h"

#include <dwarf.h>

static bool has_no_operand(uint8_t code)
{
    static const uint8_t codes[] = {
        DW_OP_deref, DW_OP_dup, DW_OP_drop, DW_OP_over, DW_OP_swap, DW_OP_and,
        DW_OP_minus, DW_OP_mul, DW_OP_neg,  DW_OP_not,  DW_OP_or,   DW_OP_plus,
        DW_OP_shl,   DW_OP_shr, DW_OP_shra, DW_OP_xor,  DW_OP_eq,   DW_OP_ge,
        DW_OP_gt,    DW_OP_le,  DW_OP_lt,   DW_OP_ne,   DW_OP_nop,
    };
    return (code >= DW_OP_lit0 && code <= DW_OP_lit31) || memchr(codes, code, sizeof(codes));
}

static int64_t read_operand(uint8_t opcode, struct reader *code)
{
    if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31)
        return reader_sleb(code);
    // clang-format off
    switch (opcode) {
    case DW_OP_const1u: case DW_OP_pick: case DW_OP_deref_size: return reader_u8(code);
    case DW_OP_constu: case DW_OP_plus_uconst: case DW_OP_bregx: return reader_uleb(code);
    case DW_OP_const8u: case DW_OP_const8s: return reader_u64(code);
    case DW_OP_const1s: return (int8_t)reader_u8(code);
    case DW_OP_const2u: return reader_u16(code);
    case DW_OP_const2s: return (int16_t)reader_u16(code);
    case DW_OP_const4u: return reader_u32(code);
    case DW_OP_const4s: return (int32_t)reader_u32(code);
    case DW_OP_consts:  return reader_sleb(code);
    default:            code->failed |= !has_no_operand(opcode); return 0;
    }
    // clang-format on
}

static bool add(struct rule_draft *draft, struct rule_operation operation)
{
    if (draft->rule.operation_count == MAX_RULE_OPERATIONS)
        return false;
    draft->operations[draft->rule.operation_count++] = operation;
    return true;
}

bool cfi_expression_add(struct reader code, bool starts_with_cfa, struct rule_draft *draft)
{
    if (starts_with_cfa && !add(draft, (struct rule_operation){.code = DW_OP_call_frame_cfa}))
        return false;
    while (reader_left(&code)) {
        struct rule_operation operation = {.code = reader_u8(&code)};
        operation.first = read_operand(operation.code, &code);
        int64_t second = operation.code == DW_OP_bregx ? reader_sleb(&code) : 0;
        operation.second = second;
        if (operation.second != second || !add(draft, operation))
            return false;
    }
    return !code.failed;
}
