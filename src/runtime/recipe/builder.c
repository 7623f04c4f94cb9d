#include "runtime/recipe/builder.h"

#include <assert.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "unwind/arch.h"

// Positions in struct pt_regs.
#if defined(__x86_64__)
#define SAVED_PC 16
static const uint8_t saved_at[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
#define SAVED_AT(number) (assert((number) < ARRAY_SIZE(saved_at)), saved_at[number])
#else
#define SAVED_PC 32
#define SAVED_AT(number) (assert((number) < SAVED_PC), (number))
#endif

static void add(struct recipe *recipe, struct recipe_instruction instruction)
{
    assert(recipe->length < MAX_RECIPE_INSTRUCTIONS);
    recipe->code.instructions[recipe->length++] = instruction;
}

struct recipe *recipe_new(void)
{
    struct recipe *recipe = NEW(struct recipe);
    recipe->value_count = INPUT_COUNT;
    recipe->label_count = 1;
    // This does nothing, so that no label is at 0, which stands for none.
    add(recipe, (struct recipe_instruction){.operation = RECIPE_NOT_EQUAL});
    return recipe;
}

void recipe_link(struct recipe *recipe)
{
    assert(!recipe->after_section.id && !recipe->code.hash);
    recipe_stop(recipe, RECIPE_FINISHED);
    struct recipe_instruction *code = recipe->code.instructions;
    for (size_t i = 0; i < recipe->length; i++) {
        assert(!code[i].target || recipe->places[code[i].target]);
        code[i].target = recipe->places[code[i].target];
    }
    recipe->code.hash = XXH3_64bits(code, recipe->length * sizeof(*code)) | 1;
}

struct recipe_value recipe_register(unsigned number)
{
    return (struct recipe_value){.index = INPUT_REGISTERS + SAVED_AT(number)};
}

struct recipe_value recipe_sp(void)
{
    return recipe_register(arch_of_task(false)->sp);
}

struct recipe_value recipe_fp(void)
{
    return recipe_register(arch_of_task(false)->fp);
}

struct recipe_value recipe_pc(void)
{
    return (struct recipe_value){.index = INPUT_REGISTERS + SAVED_PC};
}

struct recipe_value recipe_argument(struct recipe *recipe, uint64_t number)
{
    if (recipe->argument_count == MAX_RECIPE_ARGUMENTS)
        return recipe_number(number);
    recipe->arguments[recipe->argument_count] = number;
    return (struct recipe_value){.index = INPUT_ARGUMENTS + recipe->argument_count++};
}

struct recipe_value recipe_address(struct recipe *recipe, uint64_t linked)
{
    return recipe_add(recipe, RECIPE_BIAS, recipe_argument(recipe, linked));
}

// Only the right operand of an instruction can have a number added to it.
static struct recipe_instruction instruction_of(struct recipe *recipe,
                                                enum recipe_operation operation,
                                                struct recipe_value left, struct recipe_value right)
{
    if (left.addend) {
        assert(recipe->value_count < MAX_RECIPE_VALUES);
        struct recipe_value copy = {.index = recipe->value_count++};
        recipe_add_move(recipe, copy, left);
        left = copy;
    }
    return (struct recipe_instruction){
        .operation = operation, .left = left.index, .right = right.index, .number = right.addend};
}

struct recipe_value recipe_add_result(struct recipe *recipe, enum recipe_operation operation,
                                      size_t size, struct recipe_value left,
                                      struct recipe_value right)
{
    assert(operation == RECIPE_LOAD ? size >= 1 && size <= sizeof(uint64_t)
                                    : operation >= RECIPE_ADD && operation <= RECIPE_HASH);
    struct recipe_instruction instruction = instruction_of(recipe, operation, left, right);
    assert(recipe->value_count < MAX_RECIPE_VALUES);
    instruction.size = size;
    instruction.out = recipe->value_count++;
    instruction.target = operation == RECIPE_LOAD ? recipe->on_fault.id : 0;
    add(recipe, instruction);
    return (struct recipe_value){.index = instruction.out};
}

void recipe_add_effect(struct recipe *recipe, enum recipe_operation operation,
                       struct recipe_value left, struct recipe_value right,
                       struct recipe_label label)
{
    assert(operation == RECIPE_STOP || operation >= RECIPE_EQUAL);
    assert(label.id || operation < RECIPE_EQUAL || operation > RECIPE_HAS_NO_BIT);
    struct recipe_instruction instruction = instruction_of(recipe, operation, left, right);
    instruction.target = label.id;
    add(recipe, instruction);
}

void recipe_add_move(struct recipe *recipe, struct recipe_value variable, struct recipe_value value)
{
    assert(variable.index >= INPUT_COUNT && !variable.addend);
    add(recipe, (struct recipe_instruction){.operation = RECIPE_ADD,
                                            .out = variable.index,
                                            .right = value.index,
                                            .number = value.addend});
}

struct recipe_value recipe_signed(struct recipe *recipe, struct recipe_value value, size_t size)
{
    size_t bits = 64 - 8 * size;
    return recipe_calculate(recipe, recipe_shift_left(recipe, value, bits), RECIPE_SHIFT_SIGNED,
                            bits);
}

struct recipe_sieve recipe_sieve(struct recipe *recipe, struct recipe_sieve first)
{
    struct recipe_sieve sieve = {.end = recipe_variable(recipe, first.end)};
    sieve.mask = recipe_variable(recipe, first.mask);
    sieve.low = recipe_variable(recipe, first.low);
    sieve.size = recipe_variable(recipe, first.size);
    sieve.except = recipe_variable(recipe, first.except);
    return sieve;
}

struct recipe_value recipe_seek(struct recipe *recipe, struct recipe_value at,
                                const struct recipe_sieve *sieve)
{
    assert(at.index >= INPUT_COUNT && !at.addend && recipe->value_count < MAX_RECIPE_VALUES);
    assert(sieve->except.index == sieve->end.index + SIEVE_EXCEPT);
    add(recipe, (struct recipe_instruction){.operation = RECIPE_SEEK,
                                            .out = recipe->value_count,
                                            .left = at.index,
                                            .right = sieve->end.index,
                                            .target = recipe->on_fault.id});
    return (struct recipe_value){.index = recipe->value_count++};
}

struct recipe_label recipe_label(struct recipe *recipe)
{
    assert(recipe->label_count < ARRAY_SIZE(recipe->places));
    return (struct recipe_label){recipe->label_count++};
}

void recipe_place(struct recipe *recipe, struct recipe_label label)
{
    assert(label.id && !recipe->places[label.id]);
    recipe->places[label.id] = recipe->length;
}

struct recipe_label recipe_here(struct recipe *recipe)
{
    struct recipe_label label = recipe_label(recipe);
    recipe_place(recipe, label);
    return label;
}

void recipe_stop(struct recipe *recipe, enum recipe_ending ending)
{
    add(recipe, (struct recipe_instruction){.operation = RECIPE_STOP, .number = ending});
}

struct recipe_label recipe_on_fault(struct recipe *recipe, struct recipe_label label)
{
    struct recipe_label former = recipe->on_fault;
    recipe->on_fault = label;
    return former;
}

void recipe_add_piece(struct recipe *recipe, struct recipe_value address, struct recipe_value size,
                      size_t limit)
{
    assert(limit <= MAX_RECIPE_PIECE);
    if (size.index == INPUT_ZERO) {
        size.addend = MIN(size.addend, limit);
    } else {
        struct recipe_label fits = recipe_label(recipe);
        size = recipe_variable(recipe, size);
        recipe_if(recipe, size, RECIPE_AT_MOST, limit, fits);
        recipe_set(recipe, size, limit);
        recipe_place(recipe, fits);
    }
    recipe_add_effect(recipe, RECIPE_EMIT_BYTES, address, size, recipe->on_fault);
}

void recipe_emit_text(struct recipe *recipe, struct recipe_value address, size_t limit)
{
    assert(limit <= MAX_RECIPE_PIECE);
    recipe_add_effect(recipe, RECIPE_EMIT_TEXT, address, recipe_number(limit), recipe->on_fault);
}

void recipe_end_stack(struct recipe *recipe, struct recipe_value address)
{
    add(recipe, (struct recipe_instruction){.operation = RECIPE_ADD,
                                            .out = INPUT_STACK_END,
                                            .right = address.index,
                                            .number = address.addend});
}

static void begin_section(struct recipe *recipe, enum recipe_operation operation,
                          struct recipe_value key)
{
    assert(!recipe->after_section.id);
    recipe->after_section = recipe_label(recipe);
    recipe_add_effect(recipe, operation, key, recipe_number(0), recipe->after_section);
}

void recipe_begin_section(struct recipe *recipe, struct recipe_value key)
{
    begin_section(recipe, RECIPE_BEGIN_SECTION, key);
}

void recipe_begin_kept_section(struct recipe *recipe, struct recipe_value key)
{
    begin_section(recipe, RECIPE_BEGIN_KEPT_SECTION, key);
}

void recipe_end_section(struct recipe *recipe)
{
    add(recipe, (struct recipe_instruction){.operation = RECIPE_END_SECTION});
    recipe_place(recipe, recipe->after_section);
    recipe->after_section = NO_LABEL;
}

void recipe_if_known(struct recipe *recipe, struct recipe_value key, struct recipe_label label)
{
    assert(!recipe->after_section.id);
    recipe_add_effect(recipe, RECIPE_BEGIN_KEPT_SECTION, key, recipe_number(0), label);
    add(recipe, (struct recipe_instruction){.operation = RECIPE_END_SECTION});
}
