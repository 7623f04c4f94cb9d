// Builds a recipe: a program that BPF runs within each sample, to copy a runtime's frames before
// they change. CONTRIBUTING.md has an example. Values are 64 bits wide and unsigned. Wherever a
// macro here takes one, a C integer will do.
#pragma once

#include "base/macros.h"
#include "recipe_code.h"

// Holds what the instruction that made it last gave it.
struct recipe_value {
    uint16_t index;
    uint64_t addend;
};

struct recipe_label {
    uint16_t id;
};
#define NO_LABEL ((struct recipe_label){0})

struct recipe {
    struct recipe_code code;
    uint64_t arguments[MAX_RECIPE_ARGUMENTS];
    uint16_t places[MAX_RECIPE_INSTRUCTIONS]; // of the labels
    size_t length, value_count, label_count, argument_count;
    struct recipe_label on_fault, after_section;
};

// To free().
struct recipe *recipe_new(void);
// Ends it with recipe_stop(RECIPE_FINISHED), ties the jumps to their labels, and sets its hash.
void recipe_link(struct recipe *recipe);

// ---- Inputs ----

#define RECIPE_BIAS ((struct recipe_value){.index = INPUT_BIAS}) // of the runtime's file
#define RECIPE_THREAD_POINTER ((struct recipe_value){.index = INPUT_THREAD_POINTER})
// As the host's own PID namespace has it.
#define RECIPE_THREAD_ID ((struct recipe_value){.index = INPUT_THREAD_ID})
// A general register of the sampled thread, by its DWARF number on this architecture.
struct recipe_value recipe_register(unsigned number);
struct recipe_value recipe_sp(void);
struct recipe_value recipe_fp(void);
struct recipe_value recipe_pc(void);
// A number that is kept out of the code, so that builds which differ only in such share a recipe.
struct recipe_value recipe_argument(struct recipe *recipe, uint64_t number);
// Where an address as linked in the runtime's file lies in the process.
struct recipe_value recipe_address(struct recipe *recipe, uint64_t linked);

// ---- Values ----

// Any operation from RECIPE_ADD to RECIPE_HASH.
#define recipe_calculate(recipe, left, operation, right)                                           \
    recipe_add_result(recipe, operation, 0, RECIPE_VALUE(left), RECIPE_VALUE(right))
#define recipe_add(recipe, left, right) recipe_calculate(recipe, left, RECIPE_ADD, right)
#define recipe_subtract(recipe, left, right) recipe_calculate(recipe, left, RECIPE_SUBTRACT, right)
#define recipe_multiply(recipe, left, right) recipe_calculate(recipe, left, RECIPE_MULTIPLY, right)
#define recipe_and(recipe, left, right) recipe_calculate(recipe, left, RECIPE_AND, right)
#define recipe_hash(recipe, left, right) recipe_calculate(recipe, left, RECIPE_HASH, right)
#define recipe_shift_left(recipe, value, bits)                                                     \
    recipe_calculate(recipe, value, RECIPE_SHIFT_LEFT, bits)
#define recipe_shift_right(recipe, value, bits)                                                    \
    recipe_calculate(recipe, value, RECIPE_SHIFT_RIGHT, bits)
// Widens the low `size` bytes with their sign.
struct recipe_value recipe_signed(struct recipe *recipe, struct recipe_value value, size_t size);

// 1, 2, 4 or 8 bytes of the process. Loads from the same 128 bytes cost one read.
#define recipe_load(recipe, size, base, offset)                                                    \
    recipe_add_result(recipe, RECIPE_LOAD, size, RECIPE_VALUE(base), RECIPE_VALUE(offset))
#define recipe_load_word(recipe, base, offset) recipe_load(recipe, 8, base, offset)

// A copy to change with recipe_set(), for loops and for paths that join.
#define recipe_variable(recipe, first) recipe_add(recipe, 0, first)
#define recipe_set(recipe, variable, value) recipe_add_move(recipe, variable, RECIPE_VALUE(value))

// Passes the words before `end` whose bits in `mask` are at least `low` and below `low + size`,
// other than `except`.
struct recipe_sieve {
    struct recipe_value end, mask, low, size, except;
};

// A copy whose fields are variables.
struct recipe_sieve recipe_sieve(struct recipe *recipe, struct recipe_sieve first);
// Moves a variable with an aligned address on to the next word that such a copy passes, and returns
// that word; or else 0. One step looks at many words.
struct recipe_value recipe_seek(struct recipe *recipe, struct recipe_value at,
                                const struct recipe_sieve *sieve);

// ---- Control ----

struct recipe_label recipe_label(struct recipe *recipe);
void recipe_place(struct recipe *recipe, struct recipe_label label);
// A new label, placed.
struct recipe_label recipe_here(struct recipe *recipe);
// Jumps if a comparison, from RECIPE_EQUAL to RECIPE_HAS_NO_BIT, holds.
#define recipe_if(recipe, left, comparison, right, label)                                          \
    recipe_add_effect(recipe, comparison, RECIPE_VALUE(left), RECIPE_VALUE(right), label)
#define recipe_goto(recipe, label) recipe_if(recipe, 0, RECIPE_EQUAL, 0, label)
// RECIPE_FINISHED, or RECIPE_GAVE_UP if frames are missing.
void recipe_stop(struct recipe *recipe, enum recipe_ending ending);
// Where the reads that are added from now on go if they fail, having emitted nothing. With
// NO_LABEL, as at first, they end the recipe. Returns the former label. After 16 page faults all
// reads fail; an address that is near 0 or no user's does not count.
struct recipe_label recipe_on_fault(struct recipe *recipe, struct recipe_label label);

// ---- Output, which recipe/plan.h reads ----

#define recipe_emit(recipe, value)                                                                 \
    recipe_add_effect(recipe, RECIPE_EMIT_WORD, RECIPE_VALUE(0), RECIPE_VALUE(value), NO_LABEL)
// A piece of the process's memory, cut to `limit`, a number up to MAX_RECIPE_PIECE.
#define recipe_emit_bytes(recipe, address, size, limit)                                            \
    recipe_add_piece(recipe, RECIPE_VALUE(address), RECIPE_VALUE(size), limit)
// The same for a string that ends with a NUL.
void recipe_emit_text(struct recipe *recipe, struct recipe_value address, size_t limit);

// Says that the native stack is of no use beyond this address, so that less of it is copied. If a
// process has several runtimes, only the last one's word counts.
void recipe_end_stack(struct recipe *recipe, struct recipe_value address);

// What lies between the beginning and the end of a section is skipped if one with the same key is
// in this sample already. The reader gets its output all the same. Sections do not nest, no jump
// may enter one or go on outside it, and values that are made in one are of no use after it.
void recipe_begin_section(struct recipe *recipe, struct recipe_value key);
// This one is also skipped if profd has it from an earlier sample of the process. So its key must
// never come to mean something else in that process, as an address alone may.
void recipe_begin_kept_section(struct recipe *recipe, struct recipe_value key);
void recipe_end_section(struct recipe *recipe);
// For output of which the reader keeps a digest. It emits the key, which is like that of a kept
// section, and jumps if profd has the digest or if the key has come before in this sample.
void recipe_if_known(struct recipe *recipe, struct recipe_value key, struct recipe_label label);

// ---- For the macros ----

static inline struct recipe_value recipe_same(struct recipe_value value)
{
    return value;
}

static inline struct recipe_value recipe_number(uint64_t number)
{
    return (struct recipe_value){.index = INPUT_ZERO, .addend = number};
}

#define RECIPE_VALUE(value)                                                                        \
    _Generic((value), struct recipe_value : recipe_same, default : recipe_number)(value)

struct recipe_value recipe_add_result(struct recipe *recipe, enum recipe_operation operation,
                                      size_t size, struct recipe_value left,
                                      struct recipe_value right);
void recipe_add_effect(struct recipe *recipe, enum recipe_operation operation,
                       struct recipe_value left, struct recipe_value right,
                       struct recipe_label label);
void recipe_add_move(struct recipe *recipe, struct recipe_value variable,
                     struct recipe_value value);
void recipe_add_piece(struct recipe *recipe, struct recipe_value address, struct recipe_value size,
                      size_t limit);
