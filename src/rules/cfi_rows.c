#include "rules/cfi_rows.h"

#include <assert.h>
#include <dwarf.h>

#include "rules/cfi_expression.h"

#define OPERAND_BITS 0x3f
#define FORMAT_BITS 0x0f
// On arm64 these say whether the return address is signed, and profd strips it in any case.
#define NEGATE_RA_STATE 0x2d
#define NEGATE_RA_STATE_WITH_PC 0x2c
// In a lost step's offset: it is not just unknown, there is no such value.
#define UNDEFINED 1

uint64_t cfi_read_number(const struct cfi_section *section, struct reader *reader, uint8_t encoding)
{
    // clang-format off
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_absptr:  return reader_uint(reader, section->arch->word_size);
    case DW_EH_PE_uleb128: return reader_uleb(reader);
    case DW_EH_PE_sleb128: return reader_sleb(reader);
    case DW_EH_PE_udata2:  return reader_u16(reader);
    case DW_EH_PE_sdata2:  return (int16_t)reader_u16(reader);
    case DW_EH_PE_udata4:  return reader_u32(reader);
    case DW_EH_PE_sdata4:  return (int32_t)reader_u32(reader);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:  return reader_u64(reader);
    default:               reader->failed = true; return 0;
    }
    // clang-format on
}

uint64_t cfi_read_address(const struct cfi_section *section, struct reader *reader,
                          uint8_t encoding)
{
    uint8_t application = encoding & ~FORMAT_BITS;
    uint64_t address = application == DW_EH_PE_pcrel ? section->address + reader->position : 0;
    address += cfi_read_number(section, reader, encoding);
    reader->failed |= application && application != DW_EH_PE_pcrel;
    return section->arch->word_size == 4 ? (uint32_t)address : address;
}

// Registers that profd does not follow, such as vectors, are left out.
static inline void set_step(struct cfi_state *state, uint64_t target, enum step_kind kind,
                            uint64_t base, uint64_t offset)
{
    if (target >= REGISTER_COUNT)
        return;
    state->described |= 1ULL << target;
    state->steps[target] =
        (int64_t)offset == (int32_t)offset
            ? (struct rule_step){.target = target, .kind = kind, .base = base, .offset = offset}
            : (struct rule_step){.target = target, .kind = STEP_LOST};
}

static void restore_step(struct cfi_state *state, const struct cfi_state *from, uint64_t target)
{
    if (target >= REGISTER_COUNT)
        return;
    uint64_t bit = 1ULL << target;
    state->described = (state->described & ~bit) | (from->described & bit);
    state->steps[target] = from->steps[target];
}

static void set_cfa(struct cfi_state *state, uint64_t base, uint64_t offset)
{
    bool fits = base < REGISTER_COUNT && (int64_t)offset == (int32_t)offset;
    state->cfa = (struct rule_step){.target = REGISTER_CFA,
                                    .kind = fits ? STEP_VALUE : STEP_LOST,
                                    .base = base,
                                    .offset = offset};
}

// Returns its position.
static size_t skip_expression(struct reader *code)
{
    size_t position = code->position;
    reader_bytes(code, reader_uleb(code));
    return position;
}

// The instructions whose first operand is the register that they describe.
static bool describe_register(struct cfi_rows *rows, uint8_t opcode)
{
    static const struct cfi_state nothing;
    struct reader *code = &rows->function.instructions;
    struct cfi_state *state = &rows->state;
    const uint64_t factor = rows->function.common->data_factor, target = reader_uleb(code);
    uint64_t source;
    switch (opcode) {
    case DW_CFA_offset_extended:
        set_step(state, target, STEP_SAVED, REGISTER_CFA, reader_uleb(code) * factor);
        return true;
    case DW_CFA_offset_extended_sf:
        set_step(state, target, STEP_SAVED, REGISTER_CFA, reader_sleb(code) * factor);
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_step(state, target, STEP_SAVED, REGISTER_CFA, -reader_uleb(code) * factor);
        return true;
    case DW_CFA_val_offset:
        set_step(state, target, STEP_VALUE, REGISTER_CFA, reader_uleb(code) * factor);
        return true;
    case DW_CFA_val_offset_sf:
        set_step(state, target, STEP_VALUE, REGISTER_CFA, reader_sleb(code) * factor);
        return true;
    case DW_CFA_register:
        source = reader_uleb(code);
        if (source < REGISTER_COUNT)
            set_step(state, target, STEP_VALUE, source, 0);
        else
            set_step(state, target, STEP_LOST, 0, 0);
        return true;
    case DW_CFA_expression:
        set_step(state, target, STEP_SAVED_COMPUTED, 0, skip_expression(code));
        return true;
    case DW_CFA_val_expression:
        set_step(state, target, STEP_VALUE_COMPUTED, 0, skip_expression(code));
        return true;
    case DW_CFA_undefined:
        set_step(state, target, STEP_LOST, 0, UNDEFINED);
        return true;
    case DW_CFA_same_value:
        restore_step(state, &nothing, target);
        return true;
    case DW_CFA_restore_extended:
        restore_step(state, &rows->function.common->initial, target);
        return true;
    default:
        return false;
    }
}

static bool advance(struct cfi_rows *rows, uint64_t distance)
{
    return !__builtin_mul_overflow(distance, rows->function.common->code_factor, &distance) &&
           !__builtin_add_overflow(rows->location, distance, &rows->location);
}

static bool set_location(struct cfi_rows *rows)
{
    const struct cfi_common *common = rows->function.common;
    uint64_t before = rows->location;
    rows->location =
        cfi_read_address(common->section, &rows->function.instructions, common->address_encoding);
    return rows->location >= before;
}

// False if the instruction makes no sense.
static inline bool execute(struct cfi_rows *rows, uint8_t opcode)
{
    struct reader *code = &rows->function.instructions;
    struct cfi_state *state = &rows->state;
    const struct cfi_common *common = rows->function.common;
    const uint64_t factor = common->data_factor;
    const uint8_t operand = opcode & OPERAND_BITS;
    // A register or an offset alone means nothing after an expression.
    const bool has_plain_cfa = state->cfa.kind == STEP_VALUE;
    uint64_t base;
    switch (opcode > OPERAND_BITS ? opcode - operand : opcode) {
    case DW_CFA_advance_loc:
        return advance(rows, operand);
    case DW_CFA_advance_loc1:
        return advance(rows, reader_u8(code));
    case DW_CFA_advance_loc2:
        return advance(rows, reader_u16(code));
    case DW_CFA_advance_loc4:
        return advance(rows, reader_u32(code));
    case DW_CFA_set_loc:
        return set_location(rows);
    case DW_CFA_offset:
        set_step(state, operand, STEP_SAVED, REGISTER_CFA, reader_uleb(code) * factor);
        return true;
    case DW_CFA_restore:
        restore_step(state, &common->initial, operand);
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
        base = reader_uleb(code);
        set_cfa(state, base,
                opcode == DW_CFA_def_cfa ? reader_uleb(code) : reader_sleb(code) * factor);
        return true;
    case DW_CFA_def_cfa_register:
        set_cfa(state, reader_uleb(code), state->cfa.offset);
        return has_plain_cfa;
    case DW_CFA_def_cfa_offset:
        set_cfa(state, state->cfa.base, reader_uleb(code));
        return has_plain_cfa;
    case DW_CFA_def_cfa_offset_sf:
        set_cfa(state, state->cfa.base, reader_sleb(code) * factor);
        return has_plain_cfa;
    case DW_CFA_def_cfa_expression:
        state->cfa = (struct rule_step){
            .target = REGISTER_CFA, .kind = STEP_VALUE_COMPUTED, .offset = skip_expression(code)};
        return true;
    case DW_CFA_remember_state:
        if (rows->remembered_count == MAX_REMEMBERED_STATES)
            return false;
        rows->remembered[rows->remembered_count++] = *state;
        return true;
    case DW_CFA_restore_state:
        if (!rows->remembered_count)
            return false;
        *state = rows->remembered[--rows->remembered_count];
        return true;
    case DW_CFA_GNU_args_size:
        reader_uleb(code);
        return true;
    case DW_CFA_nop:
        return true;
    case NEGATE_RA_STATE:
    case NEGATE_RA_STATE_WITH_PC:
        return common->section->arch == &arch_arm64;
    default:
        return describe_register(rows, opcode);
    }
}

// Leaves the state of the row that holds the address, and returns its start.
static uint64_t run_past(struct cfi_rows *rows, uint64_t address)
{
    struct reader *code = &rows->function.instructions;
    uint64_t start = rows->location;
    while (!rows->is_broken && reader_left(code)) {
        rows->is_broken = !execute(rows, reader_u8(code)) || code->failed;
        if (rows->is_broken)
            break;
        if (rows->location > address)
            return start;
        start = rows->location;
    }
    rows->location = UINT64_MAX;
    return start;
}

void cfi_rows_begin(struct cfi_rows *rows, const struct cfi_function *function)
{
    rows->function = *function;
    rows->location = function->start;
    rows->is_broken = function->common->is_broken;
    rows->state = function->common->initial;
    rows->remembered_count = 0;
}

void cfi_common_start(struct cfi_common *common, struct reader instructions)
{
    common->initial = (struct cfi_state){.cfa.kind = STEP_LOST};
    common->is_broken = common->return_column >= REGISTER_COUNT;
    struct cfi_rows rows;
    cfi_rows_begin(&rows, &(struct cfi_function){.common = common, .instructions = instructions});
    run_past(&rows, UINT64_MAX);
    common->initial = rows.state;
    common->is_broken = rows.is_broken;
}

// Puts a step's operations into the draft. If they cannot be followed, its value is lost.
static void add_operations(const struct cfi_section *section, struct rule_step *step,
                           struct rule_draft *draft)
{
    struct reader at = reader_at(&section->bytes, step->offset);
    uint8_t first = draft->rule.operation_count;
    if (cfi_expression_add(reader_slice(&at, reader_uleb(&at)), step->target != REGISTER_CFA,
                           draft)) {
        step->offset = first;
        step->operation_count = draft->rule.operation_count - first;
    } else {
        draft->rule.operation_count = first;
        *step = (struct rule_step){.target = step->target, .kind = STEP_LOST};
    }
}

static inline void put_step(const struct cfi_common *common, struct rule_step *out,
                            const struct rule_step *step, struct rule_draft *draft)
{
    *out = *step;
    if (step->kind == STEP_SAVED_COMPUTED || step->kind == STEP_VALUE_COMPUTED)
        add_operations(common->section, out, draft);
}

static enum rule_kind translate(const struct cfi_state *state, const struct cfi_common *common,
                                struct rule_draft *draft)
{
    const struct arch *arch = common->section->arch;
    const struct rule_step *returning = &state->steps[common->return_column];
    bool has_return_step = state->described >> common->return_column & 1;
    if (has_return_step && returning->kind == STEP_LOST)
        return returning->offset == UNDEFINED ? RULE_ROOT : RULE_BAD;
    draft->rule = (struct rule){0};
    struct rule_step *out = draft->steps;
    put_step(common, out, &state->cfa, draft);
    if (out++->kind == STEP_LOST)
        return RULE_BAD;

    uint64_t targets = state->described & ((1ULL << arch->register_count) - 1);
    targets &= ~(1ULL << arch->return_address);
    // The stack pointer is the CFA, unless a signal frame says otherwise.
    const struct rule_step *sp = &state->steps[arch->sp];
    if (targets >> arch->sp & 1 &&
        (sp->kind == STEP_LOST ||
         (sp->kind == STEP_VALUE && sp->base == REGISTER_CFA && !sp->offset)))
        targets &= ~(1ULL << arch->sp);
    for (; targets; targets &= targets - 1)
        put_step(common, out++, &state->steps[__builtin_ctzll(targets)], draft);

    if (has_return_step || common->return_column != arch->return_address) {
        struct rule_step copied = {.kind = STEP_VALUE, .base = common->return_column};
        put_step(common, out, has_return_step ? returning : &copied, draft);
        out++->target = arch->return_address;
    }
    draft->rule.step_count = out - draft->steps;
    return common->is_signal_frame ? RULE_SIGNAL_STEPS : RULE_STEPS;
}

void cfi_rows_find(struct cfi_rows *rows, uint64_t address, struct rule_draft *draft)
{
    assert(rows->location <= address && address < rows->function.end);
    draft->start = run_past(rows, address);
    draft->end = MIN(rows->location, rows->function.end);
    enum rule_kind kind =
        rows->is_broken ? RULE_BAD : translate(&rows->state, rows->function.common, draft);
    if (kind < RULE_STEPS)
        rule_draft_only(draft, kind);
    draft->rule.kind = kind;
}
