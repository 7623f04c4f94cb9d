#include "runtime/dotnet/machine.h"

#define HEADER_SIZE 4
#define SLOT_SIZE 2
#define WORD sizeof(uint64_t)
#define VERSION_MASK 7
#define IS_CHAINED 0x20

enum operation {
    PUSH = 0,
    ALLOCATE_LARGE = 1,
    ALLOCATE_SMALL = 2,
    SET_FRAME = 3,
    SAVE = 4,
    SAVE_FAR = 5,
    SAVE_VECTOR = 8,
    SAVE_VECTOR_FAR = 9,
    SET_FRAME_FAR = 11, // .NET's own
};

// By their numbers in instructions.
static const uint8_t dwarf_numbers[16] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

static size_t measure(struct reader entry, struct reader data, uint32_t *code_size)
{
    uint32_t start = reader_u32(&entry);
    *code_size = reader_u32(&entry) - start;
    uint8_t flags = reader_u16(&data), slots = reader_u8(&data);
    return (flags & (VERSION_MASK | IS_CHAINED)) == 1 ? HEADER_SIZE + slots * SLOT_SIZE : 0;
}

static enum stack_ending pop(struct frame_state *state, unsigned number)
{
    uint64_t *sp = &state->registers.values[arch_x86_64.sp];
    *sp += WORD;
    return restore_register(state, number, *sp - WORD);
}

// The data tells nothing of epilogues. Once one has freed the locals, it has only pops and then a
// return or a jump out of the function. Returns how many pops remain, or -1 outside such a run.
static int read_epilogue(const struct function_place *place, uint8_t popped[EPILOGUE_SIZE])
{
    struct reader *code = place->code;
    for (int count = 0; code && count < EPILOGUE_SIZE; count++) {
        uint8_t opcode = reader_u8(code), prefix = 0;
        if ((opcode & 0xf0) == 0x40) {
            prefix = opcode;
            opcode = reader_u8(code);
        }
        if ((opcode & 0xf8) == 0x58) {
            popped[count] = dwarf_numbers[(prefix & 1) << 3 | (opcode & 7)];
            continue;
        }
        bool leaves = opcode == 0xc3;
        if (opcode == 0xe9) {
            int64_t distance = (int32_t)reader_u32(code);
            uint64_t target = place->offset + code->position + distance;
            leaves = !target || target >= place->size;
        } else if (opcode == 0xff) {
            // REX.W tells a tail call from a switch's jump.
            uint8_t operand = reader_u8(code);
            leaves = operand == 0x25 || (prefix & 8 && (operand & 0x38) == 0x20);
        }
        return leaves ? count : -1;
    }
    return -1;
}

static uint64_t read_operand(struct reader *data, enum operation operation, unsigned detail)
{
    switch (operation) {
    case ALLOCATE_SMALL:
        return (detail + 1) * WORD;
    case ALLOCATE_LARGE:
        return detail ? reader_u32(data) : reader_u16(data) * WORD;
    case SAVE:
    case SAVE_VECTOR:
        return reader_u16(data) * WORD;
    case SAVE_FAR:
    case SAVE_VECTOR_FAR:
    case SET_FRAME_FAR:
        return reader_u32(data);
    case PUSH:
    case SET_FRAME:
        return 0;
    }
    data->failed = true;
    return 0;
}

// The prologue's operations come last first, each with the offset at which it is done.
static enum stack_ending undo_prologue(const struct function_place *place,
                                       struct frame_state *state)
{
    struct reader data = reader_at(&place->unwind_data, HEADER_SIZE - 1);
    uint8_t frame = reader_u8(&data);
    uint64_t *sp = &state->registers.values[arch_x86_64.sp], fp;
    enum stack_ending ending = STACK_WHOLE;
    while (reader_left(&data) && ending == STACK_WHOLE) {
        uint8_t done_at = reader_u8(&data), byte = reader_u8(&data), detail = byte >> 4;
        enum operation operation = byte & 0xf;
        uint64_t operand = read_operand(&data, operation, detail);
        if (done_at > place->offset)
            continue;
        if (operation == PUSH) {
            ending = pop(state, dwarf_numbers[detail]);
        } else if (operation == ALLOCATE_SMALL || operation == ALLOCATE_LARGE) {
            *sp += operand;
        } else if (operation == SAVE || operation == SAVE_FAR) {
            ending = restore_register(state, dwarf_numbers[detail], *sp + operand);
        } else if (operation == SET_FRAME || operation == SET_FRAME_FAR) {
            if (!registers_get(&state->registers, dwarf_numbers[frame & 0xf], &fp))
                return STACK_BAD_RULE;
            *sp = fp - 2 * WORD * (operation == SET_FRAME ? (uint64_t)frame >> 4 : operand);
        }
    }
    return data.failed ? STACK_BAD_RULE : ending;
}

static enum stack_ending unwind(const struct function_place *place, struct frame_state *state)
{
    uint8_t popped[EPILOGUE_SIZE];
    int pops = read_epilogue(place, popped);
    if (place->code && place->code->failed)
        return STACK_NO_RULE;
    enum stack_ending ending = pops < 0 ? undo_prologue(place, state) : STACK_WHOLE;
    for (int i = 0; i < pops && ending == STACK_WHOLE; i++)
        ending = pop(state, popped[i]);
    if (ending == STACK_WHOLE)
        ending = pop(state, arch_x86_64.return_address);
    state->registers.pc = state->registers.values[arch_x86_64.return_address];
    return ending;
}

const struct clr_machine clr_x86_64 = {
    .arch = &arch_x86_64,
    .entry_size = 3 * sizeof(uint32_t),
    .measure = measure,
    .unwind = unwind,
};
