#include "runtime/beam/arm64.h"

#include "runtime/beam/layout.h"
#include "unwind/arch.h"

#define WORD 8
#define INSTRUCTION_SIZE 4
// The outermost C functions have saved the JIT's registers within this many bytes.
#define SAVED_REGISTERS_REACH 512
// Deeper calls of C lack the Erlang function that made them.
#define MAX_C_FRAMES 256
// A return or a tail call takes at most this many instructions after the pop.
#define MAX_EXIT_LENGTH 4

#define PUSH_LINK 0xf81f8e9eU // str x30, [x20, #-8]!
#define POP_LINK 0xf840869eU  // ldr x30, [x20], #8
#define POP_PAIR 0xa8407a80U  // ldp REGISTER, x30, [x20...
#define POP_PAIR_BITS 0xfe407fe0U
#define FAR_JUMP 0xd61f01c0U // br x14
#define FAR_REGISTER 14
#define MOVE_WIDE 0x25     // in the 6 bits from bit 23 on
#define LOAD_LITERAL 0x58  // in the top byte
#define JUMP 5             // in the top 6 bits
#define INDIRECT_JUMP 0xd6 // in the top byte; also a return

// GCC saves the two registers just above a frame record. The outermost pair is the surest.
static void find_top_by_records(struct recipe *recipe, struct recipe_value base,
                                struct recipe_value top)
{
    struct recipe_label next = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value fp = recipe_variable(recipe, recipe_fp());
    struct recipe_value left = recipe_variable(recipe, MAX_C_FRAMES);
    struct recipe_label former = recipe_on_fault(recipe, done), each = recipe_here(recipe);
    recipe_if(recipe, fp, RECIPE_AT_LEAST, base, done);
    recipe_if(recipe, recipe_load_word(recipe, fp, 2 * WORD), RECIPE_NOT_EQUAL, base, next);
    recipe_set(recipe, top, recipe_load_word(recipe, fp, 3 * WORD));
    recipe_place(recipe, next);
    recipe_set(recipe, fp, recipe_load_word(recipe, fp, 0));
    recipe_set(recipe, left, recipe_subtract(recipe, left, 1));
    recipe_if(recipe, left, RECIPE_NOT_EQUAL, 0, each);
    recipe_on_fault(recipe, former);
    recipe_place(recipe, done);
}

void beam_arm64_guess_top(struct recipe *recipe, struct recipe_value base, struct recipe_value heap,
                          struct recipe_value heap_size, struct recipe_value top,
                          struct recipe_label none)
{
    struct recipe_label done = recipe_label(recipe), next = recipe_label(recipe);
    struct recipe_value slot = recipe_variable(recipe, base);
    recipe_set(recipe, top, recipe_register(BEAM_TOP_REGISTER));
    find_top_by_records(recipe, base, top);
    struct recipe_label check = recipe_here(recipe);
    recipe_if(recipe, recipe_subtract(recipe, top, heap), RECIPE_BELOW, heap_size, done);
    // Other compilers put the pair elsewhere, in either order.
    recipe_place(recipe, next);
    recipe_set(recipe, slot, recipe_subtract(recipe, slot, WORD));
    recipe_if(recipe, slot, RECIPE_BELOW, recipe_sp(), none);
    recipe_if(recipe, recipe_subtract(recipe, base, slot), RECIPE_ABOVE, SAVED_REGISTERS_REACH,
              none);
    recipe_if(recipe, recipe_load_word(recipe, slot, 0), RECIPE_NOT_EQUAL, base, next);
    recipe_set(recipe, top,
               recipe_load_word(recipe, recipe_calculate(recipe, slot, RECIPE_XOR, WORD), 0));
    recipe_goto(recipe, check);
    recipe_place(recipe, done);
}

void beam_arm64_forget_veneer(struct recipe *recipe, struct recipe_value address)
{
    struct recipe_label forget = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label far = recipe_label(recipe), former = recipe_on_fault(recipe, done);
    struct recipe_value at = recipe_variable(recipe, address);
    struct recipe_value word = recipe_load(recipe, INSTRUCTION_SIZE, at, 0);
    recipe_if(recipe, recipe_shift_right(recipe, word, 26), RECIPE_NOT_EQUAL, JUMP, far);
    struct recipe_value before = recipe_load(recipe, INSTRUCTION_SIZE, at, -INSTRUCTION_SIZE);
    recipe_if(recipe, recipe_shift_right(recipe, before, 26), RECIPE_EQUAL, JUMP, forget);
    recipe_goto(recipe, done);
    recipe_place(recipe, far);
    recipe_set(recipe, word, recipe_load(recipe, INSTRUCTION_SIZE, at, 0));
    recipe_set(recipe, at, recipe_add(recipe, at, INSTRUCTION_SIZE));
    recipe_if(recipe, word, RECIPE_EQUAL, FAR_JUMP, forget);
    recipe_if(recipe, recipe_and(recipe, word, 0x1f), RECIPE_NOT_EQUAL, FAR_REGISTER, done);
    recipe_if(recipe, recipe_shift_right(recipe, word, 24), RECIPE_EQUAL, LOAD_LITERAL, far);
    recipe_if(recipe, recipe_and(recipe, recipe_shift_right(recipe, word, 23), 0x3f), RECIPE_EQUAL,
              MOVE_WIDE, far);
    recipe_goto(recipe, done);
    recipe_place(recipe, forget);
    recipe_set(recipe, address, 0);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

// Goes on only before a function's push of its return address, or after the pop.
static void require_edge(struct recipe *recipe, struct recipe_label none)
{
    struct recipe_label done = recipe_label(recipe), former = recipe_on_fault(recipe, none);
    recipe_if(recipe, recipe_load(recipe, INSTRUCTION_SIZE, recipe_pc(), 0), RECIPE_EQUAL,
              PUSH_LINK, done);
    for (int i = 1; i <= MAX_EXIT_LENGTH; i++) {
        struct recipe_value word =
            recipe_load(recipe, INSTRUCTION_SIZE, recipe_pc(), -i * INSTRUCTION_SIZE);
        recipe_if(recipe, word, RECIPE_EQUAL, POP_LINK, done);
        recipe_if(recipe, recipe_and(recipe, word, POP_PAIR_BITS), RECIPE_EQUAL, POP_PAIR, done);
        recipe_if(recipe, recipe_shift_right(recipe, word, 26), RECIPE_EQUAL, JUMP, none);
        recipe_if(recipe, recipe_shift_right(recipe, word, 24), RECIPE_EQUAL, INDIRECT_JUMP, none);
    }
    recipe_goto(recipe, none);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

struct recipe_value beam_arm64_find_link(struct recipe *recipe, struct recipe_value base,
                                         struct recipe_value is_in_function,
                                         struct recipe_label none)
{
    struct recipe_label outside = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value link = recipe_variable(recipe, recipe_register(arch_arm64.return_address));
    struct recipe_value fp = recipe_variable(recipe, recipe_fp());
    struct recipe_value left = recipe_variable(recipe, MAX_C_FRAMES);
    recipe_if(recipe, is_in_function, RECIPE_EQUAL, 0, outside);
    require_edge(recipe, none);
    recipe_goto(recipe, done);
    // The JIT's frame pointer points at the VM's registers.
    recipe_place(recipe, outside);
    struct recipe_label former = recipe_on_fault(recipe, none);
    recipe_if(recipe, fp, RECIPE_EQUAL, base, done);
    recipe_set(recipe, left, recipe_subtract(recipe, left, 1));
    recipe_if(recipe, left, RECIPE_EQUAL, 0, none);
    recipe_set(recipe, link, recipe_load_word(recipe, fp, WORD));
    recipe_set(recipe, fp, recipe_load_word(recipe, fp, 0));
    recipe_goto(recipe, outside);
    recipe_on_fault(recipe, former);
    recipe_place(recipe, done);
    return recipe_and(recipe, link, arch_arm64.address_mask);
}
