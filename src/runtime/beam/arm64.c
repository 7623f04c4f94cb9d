#include "runtime/beam/arm64.h"

#include "runtime/beam/layout.h"
#include "unwind/arch.h"

#define WORD 8
#define INSTRUCTION_SIZE 4
#define BASE_REGISTER 19
// The outermost C functions have saved the JIT's registers within this many bytes.
#define SAVED_REGISTERS_REACH 512
// Deeper calls of C lack the Erlang function that made them.
#define MAX_C_FRAMES 256
// A return or a tail call takes at most this many instructions after the pop.
#define MAX_EXIT_LENGTH 3

#define PUSH_LINK 0xf81f8e9eU // str x30, [x20, #-8]!
#define POP_LINK 0xf840869eU  // ldr x30, [x20], #8
#define JUMP 5                // in the top 6 bits
#define INDIRECT_JUMP 0xd6    // in the top byte; also a return

void beam_arm64_guess_top(struct recipe *recipe, struct recipe_value base, struct recipe_value heap,
                          struct recipe_value heap_size, struct recipe_value top,
                          struct recipe_label none)
{
    struct recipe_label done = recipe_label(recipe), next = recipe_label(recipe);
    struct recipe_value slot = recipe_variable(recipe, base);
    recipe_set(recipe, top, recipe_register(BEAM_TOP_REGISTER));
    recipe_if(recipe, recipe_register(BASE_REGISTER), RECIPE_NOT_EQUAL, base, next);
    struct recipe_label check = recipe_here(recipe);
    recipe_if(recipe, recipe_subtract(recipe, top, heap), RECIPE_BELOW, heap_size, done);
    // The two registers are saved as a pair, in either order.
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
