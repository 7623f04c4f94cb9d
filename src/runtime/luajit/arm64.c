#include "runtime/luajit/arm64.h"

#define WORD sizeof(uint64_t)
#define INSTRUCTION_SIZE 4
// Where the frame pointer points in the VM's frame. The registers from x19 on are saved below.
#define FRAME_RECORD 192
#define FIRST_SAVED 19
// The bytecode that enters a trace has fewer instructions than this.
#define ENTRY_SIZE (16 * INSTRUCTION_SIZE)
// Nearly all of a trace lies this near before a guard or its end.
#define GUARD_REACH 512
// Of the functions that a trace calls, only the collector's nest as deep.
#define MAX_CALL_DEPTH 12

#define OFFSET_BITS 0x003ffc00U
#define LOAD_TABLE 0xf94002c0U   // ldr x0, [x22, #OFFSET]
#define LOAD_TRACE 0xf87c781cU   // ldr x28, [x0, x28, lsl #3]
#define LOAD_CODE 0xf940039bU    // ldr x27, [x28, #OFFSET]
#define STORE_BASE 0xf90002d3U   // str x19, [x22, #OFFSET]
#define FIRST_HELPER 0x4a010003U // eor w3, w0, w1
#define SAVE_LINK 0xf90003feU    // str x30, [sp]
#define BRANCH_IF 0x54           // in the top byte
#define CALL_BACKWARDS 0x97      // likewise
#define LOAD_NUMBER 0x294        // movz w0, in the top 11 bits

// Moves past the first such instruction, and returns its offset.
static uint32_t skip_past(struct reader *code, uint32_t instruction, uint32_t offset_bits)
{
    uint32_t word = 0;
    while (!code->failed && (word & ~offset_bits) != instruction)
        word = reader_u32(code);
    return (word & offset_bits) >> 10 << 3;
}

bool luajit_arm64_find_layout(struct reader code, uint64_t address, struct luajit_layout *layout)
{
    while (!code.failed) {
        layout->traces = (int32_t)skip_past(&code, LOAD_TABLE, OFFSET_BITS);
        struct reader rest = code, entry = reader_slice(&rest, ENTRY_SIZE);
        skip_past(&entry, LOAD_TRACE, 0);
        layout->code_field = skip_past(&entry, LOAD_CODE, OFFSET_BITS);
        layout->trace_base = (int32_t)skip_past(&entry, STORE_BASE, OFFSET_BITS);
        if (entry.failed)
            continue;
        layout->entering = address + code.position;
        skip_past(&code, FIRST_HELPER, 0);
        layout->helpers = address + code.position - INSTRUCTION_SIZE;
        return !code.failed;
    }
    return false;
}

static struct recipe_value load_instruction(struct recipe *recipe, struct recipe_value address)
{
    return recipe_load(recipe, INSTRUCTION_SIZE, address, 0);
}

// A trace ends with code that saves the link register, calls the exit handler and holds the trace's
// number. A guard branches to a call of that code. Sets `end` to it.
static void find_end(struct recipe *recipe, struct recipe_value place, struct recipe_value end,
                     struct recipe_label found, struct recipe_label none)
{
    struct recipe_value at = recipe_and(recipe, place, -INSTRUCTION_SIZE);
    struct recipe_value limit = recipe_add(recipe, at, GUARD_REACH);
    recipe_on_fault(recipe, none);
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, at, RECIPE_AT_LEAST, limit, none);
    recipe_set(recipe, end, at);
    recipe_set(recipe, at, recipe_add(recipe, at, INSTRUCTION_SIZE));
    struct recipe_value word = load_instruction(recipe, end);
    recipe_if(recipe, word, RECIPE_EQUAL, SAVE_LINK, found);
    recipe_if(recipe, recipe_shift_right(recipe, word, 23), RECIPE_NOT_EQUAL, BRANCH_IF << 1, each);
    struct recipe_value stub = recipe_add(
        recipe, end, recipe_multiply(recipe, lua_bits(recipe, word, 5, 18), INSTRUCTION_SIZE));
    struct recipe_value call = load_instruction(recipe, stub);
    recipe_if(recipe, recipe_shift_right(recipe, call, 24), RECIPE_NOT_EQUAL, CALL_BACKWARDS, each);
    struct recipe_value distance = recipe_signed(recipe, call, 2);
    recipe_set(recipe, end,
               recipe_add(recipe, stub, recipe_multiply(recipe, distance, INSTRUCTION_SIZE)));
    recipe_if(recipe, load_instruction(recipe, end), RECIPE_EQUAL, SAVE_LINK, found);
    recipe_goto(recipe, each);
}

struct recipe_value luajit_arm64_find_trace(struct recipe *recipe, struct recipe_value c_frame,
                                            struct recipe_value place, struct recipe_label none)
{
    struct recipe_label found = recipe_label(recipe), outside = recipe_label(recipe);
    struct recipe_label called = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value end = recipe_variable(recipe, 0), depth = recipe_variable(recipe, 0);
    struct recipe_value record = recipe_add(recipe, c_frame, FRAME_RECORD);
    struct recipe_value fp = recipe_variable(recipe, recipe_fp());
    struct recipe_value link = recipe_variable(recipe, recipe_register(arch_arm64.return_address));
    recipe_if(recipe, fp, RECIPE_NOT_EQUAL, record, outside);
    find_end(recipe, place, end, found, outside);
    recipe_place(recipe, outside);
    recipe_on_fault(recipe, none);
    recipe_if(recipe, fp, RECIPE_EQUAL, record, called);
    recipe_if(recipe, depth, RECIPE_EQUAL, MAX_CALL_DEPTH, none);
    recipe_set(recipe, depth, recipe_add(recipe, depth, 1));
    recipe_set(recipe, link, recipe_load_word(recipe, fp, WORD));
    recipe_set(recipe, fp, recipe_load_word(recipe, fp, 0));
    recipe_goto(recipe, outside);
    recipe_place(recipe, called);
    recipe_set(recipe, place,
               recipe_subtract(recipe, recipe_and(recipe, link, arch_arm64.address_mask), 1));
    find_end(recipe, place, end, found, none);

    // A far call of the handler takes two instructions.
    recipe_place(recipe, found);
    struct recipe_value word = recipe_load(recipe, INSTRUCTION_SIZE, end, 2 * INSTRUCTION_SIZE);
    recipe_if(recipe, recipe_shift_right(recipe, word, 21), RECIPE_EQUAL, LOAD_NUMBER, done);
    recipe_set(recipe, word, recipe_load(recipe, INSTRUCTION_SIZE, end, 3 * INSTRUCTION_SIZE));
    recipe_place(recipe, done);
    return lua_bits(recipe, word, 5, 16);
}

static enum stack_ending leave_vm(struct frame_state *state, uint64_t fp)
{
    struct registers *registers = &state->registers;
    enum stack_ending ending = stack_memory_read(state->memory, fp + WORD, WORD, &registers->pc);
    for (size_t i = FIRST_SAVED; i <= arch_arm64.fp && ending == STACK_WHOLE; i++) {
        uint64_t address = i == arch_arm64.fp ? fp : fp - (i + 1 - FIRST_SAVED) * WORD;
        ending = stack_memory_read(state->memory, address, WORD, &registers->values[i]);
    }
    registers->pc &= arch_arm64.address_mask;
    registers->values[arch_arm64.sp] = fp + 2 * WORD;
    registers->known = arch_arm64.callee_saved | 1ULL << arch_arm64.sp;
    return ending;
}

bool luajit_arm64_step(struct luajit_frames *luajit, uint64_t helpers,
                       const struct runtime_sample *sample, struct unwind_step *step)
{
    const struct unwind_frame *frame = step->frame;
    struct registers *registers = &step->state->registers;
    bool is_generated = mapping_is_generated(frame->mapping);
    bool is_in_vm = frame->address >= luajit->vm_start && frame->address < luajit->vm_end;
    uint64_t fp, link;
    if (!(is_generated || (is_in_vm && step->was_interrupted)) ||
        !registers_get(registers, arch_arm64.fp, &fp) ||
        (is_in_vm && fp == frame->sp + FRAME_RECORD))
        return false;
    struct luajit_head head = luajit_head_of(luajit, sample);
    if (fp != head.c_frame + FRAME_RECORD || head.c_frame - frame->sp >= MAX_TRACE_FRAME) {
        // The VM's CFI does not hold while its frame is built or removed.
        step->ending = is_in_vm ? STACK_NO_RULE : step->ending;
        return is_in_vm;
    }
    if (is_in_vm && frame->address >= helpers &&
        registers_get(registers, arch_arm64.return_address, &link) && link - 1 == head.trace_place)
        registers->pc = link;
    else
        step->ending = leave_vm(step->state, fp);
    return true;
}
