#include "runtime/dotnet/machine.h"

#define INSTRUCTION_SIZE 4
#define WORD sizeof(uint64_t)
#define FIRST_SAVED 19
#define FP 29
#define LR 30
#define IS_PACKED 3

enum {
    SET_FP = 0xe1,
    ADD_FP = 0xe2,
    NOP = 0xe3,
    END = 0xe4,
    END_OF_OWN = 0xe5, // the prologue of the method's first part follows
    SAVE_NEXT = 0xe6,
    SIGN_RETURN = 0xfc,
};

struct record {
    uint32_t code_size;
    bool has_one_epilogue; // at the end, whose operations begin at `epilogue_count`
    uint32_t epilogue_count;
    struct reader epilogues, operations;
};

// Each stands for one instruction of a prologue or an epilogue.
struct operation {
    uint8_t opcode;
    uint8_t first, count; // the registers that it saves, in a row
    bool has_link;        // which follows them
    uint32_t offset;      // of those from sp, or of fp
    uint32_t allocated;
};

static struct record read_record(struct reader *data)
{
    uint32_t header = reader_u32(data), words = header >> 27;
    struct record record = {.code_size = (header & 0x3ffff) * INSTRUCTION_SIZE,
                            .has_one_epilogue = header >> 21 & 1,
                            .epilogue_count = header >> 22 & 0x1f};
    if (!words && !record.epilogue_count) {
        record.epilogue_count = reader_u16(data);
        words = reader_u16(data) & 0xff;
    }
    record.epilogues =
        reader_slice(data, record.has_one_epilogue ? 0 : record.epilogue_count * sizeof(uint32_t));
    record.operations = reader_slice(data, words * sizeof(uint32_t));
    return record;
}

static size_t measure(struct reader entry, struct reader data, uint32_t *code_size)
{
    *code_size = read_record(&data).code_size;
    return reader_u64(&entry) >> 32 & IS_PACKED || data.failed ? 0 : data.position;
}

// The operations of two bytes: an allocation, or the saving of registers.
static struct operation decode_long(uint16_t code)
{
    uint8_t first = FIRST_SAVED + (code >> 6 & 0xf);
    uint32_t offset = (code & 0x3f) * WORD, small = ((code & 0x1f) + 1) * WORD;
    switch (code >> 9) {
    case 0x64 ... 0x65:
        return (struct operation){.first = first, .count = 2, .offset = offset};
    case 0x66 ... 0x67:
        return (struct operation){.first = first, .count = 2, .allocated = offset + WORD};
    case 0x68 ... 0x69:
        return (struct operation){.first = first, .count = 1, .offset = offset};
    case 0x6a:
        return (struct operation){
            .first = FIRST_SAVED + (code >> 5 & 0xf), .count = 1, .allocated = small};
    case 0x6b:
        return (struct operation){.first = FIRST_SAVED + 2 * (code >> 6 & 7),
                                  .count = 1,
                                  .has_link = true,
                                  .offset = offset};
    // Floating-point registers matter only for the room that they take.
    case 0x6c:
    case 0x6e:
        return (struct operation){0};
    case 0x6d:
        return (struct operation){.allocated = offset + WORD};
    case 0x6f:
        return (struct operation){.allocated = small};
    default:
        return (struct operation){.allocated = (code & 0x7ff) * 2 * WORD};
    }
}

static struct operation read_operation(struct reader *reader)
{
    uint8_t byte = reader_u8(reader);
    uint32_t offset = (byte & 0x3f) * WORD;
    switch (byte) {
    case 0x00 ... 0x1f:
        return (struct operation){.allocated = 2 * offset};
    case 0x20 ... 0x3f:
        return (struct operation){
            .first = FIRST_SAVED, .count = 2, .allocated = (byte & 0x1f) * WORD};
    case 0x40 ... 0x7f:
        return (struct operation){.first = FP, .count = 2, .offset = offset};
    case 0x80 ... 0xbf:
        return (struct operation){.first = FP, .count = 2, .allocated = offset + WORD};
    case 0xc0 ... 0xde:
        return decode_long(byte << 8 | reader_u8(reader));
    case 0xe0:
        return (struct operation){.allocated =
                                      (__builtin_bswap32(reader_uint(reader, 3)) >> 8) * 2 * WORD};
    case ADD_FP:
        return (struct operation){.opcode = SET_FP, .offset = reader_u8(reader) * WORD};
    case SET_FP:
    case NOP ... SAVE_NEXT:
    case SIGN_RETURN:
        return (struct operation){.opcode = byte};
    default:
        reader->failed = true;
        return (struct operation){0};
    }
}

static uint64_t count_operations(struct reader operations)
{
    for (uint64_t count = 0;; count++) {
        uint8_t opcode = read_operation(&operations).opcode;
        if (opcode == END || opcode == END_OF_OWN || operations.failed)
            return count;
    }
}

// Gives the operations that lead from an instruction to the caller, and how many of them to skip.
static struct reader find_operations(struct record record, uint64_t index, uint64_t *skipped)
{
    uint64_t length = count_operations(record.operations);
    *skipped = length - MIN(index, length);
    if (*skipped)
        return record.operations;
    struct reader epilogue = {.failed = true};
    uint64_t start = 0;
    if (record.has_one_epilogue) {
        epilogue = reader_at(&record.operations, record.epilogue_count);
        start = record.code_size / INSTRUCTION_SIZE - count_operations(epilogue) - 1;
    }
    while (reader_left(&record.epilogues)) {
        uint32_t scope = reader_u32(&record.epilogues);
        if ((scope & 0x3ffff) <= index) {
            start = scope & 0x3ffff;
            epilogue = reader_at(&record.operations, scope >> 22);
        }
    }
    if (epilogue.failed || index - start > count_operations(epilogue))
        return record.operations;
    *skipped = index - start;
    return epilogue;
}

static enum stack_ending undo(const struct operation *operation, unsigned more_pairs,
                              struct frame_state *state)
{
    uint64_t *sp = &state->registers.values[arch_arm64.sp], fp;
    if (operation->opcode == SET_FP) {
        if (!registers_get(&state->registers, FP, &fp))
            return STACK_BAD_RULE;
        *sp = fp - operation->offset;
    }
    unsigned count = operation->count ? operation->count + 2 * more_pairs : 0;
    enum stack_ending ending = operation->first + count > LR + 1 ? STACK_BAD_RULE : STACK_WHOLE;
    for (unsigned i = 0; i < count + operation->has_link && ending == STACK_WHOLE; i++)
        ending = restore_register(state, i < count ? operation->first + i : LR,
                                  *sp + operation->offset + i * WORD);
    *sp += operation->allocated;
    return ending;
}

static enum stack_ending unwind(const struct function_place *place, struct frame_state *state)
{
    struct reader data = place->unwind_data;
    uint64_t skipped;
    struct reader operations =
        find_operations(read_record(&data), place->offset / INSTRUCTION_SIZE, &skipped);
    for (; skipped; skipped--)
        read_operation(&operations);
    for (unsigned more_pairs = 0;;) {
        struct operation operation = read_operation(&operations);
        if (operation.opcode == END)
            break;
        enum stack_ending ending =
            operations.failed ? STACK_BAD_RULE : undo(&operation, more_pairs, state);
        if (ending != STACK_WHOLE)
            return ending;
        more_pairs = operation.opcode == SAVE_NEXT ? more_pairs + 1 : 0;
    }
    return registers_get(&state->registers, LR, &state->registers.pc) ? STACK_WHOLE
                                                                      : STACK_BAD_RULE;
}

const struct clr_machine clr_arm64 = {
    .arch = &arch_arm64,
    .entry_size = 2 * sizeof(uint32_t),
    .measure = measure,
    .unwind = unwind,
};
