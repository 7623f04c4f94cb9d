// What BPF and userspace share about recipes. A recipe is a small program that says what to copy
// from a runtime's heap with each sample. runtime/recipe/builder.h makes them.
#pragma once

#include "sample_record.h"

// The layouts of runtimes that can be in use at one time. Each takes 16 KiB in the kernel.
#define MAX_RECIPES 32
#define MAX_RECIPE_INSTRUCTIONS 1024
#define MAX_RECIPE_VALUES 1024
#define MAX_RECIPE_ARGUMENTS 8
// About half a millisecond, and enough for 1,000 frames.
#define MAX_RECIPE_STEPS 65536
// What one instruction copies.
#define MAX_RECIPE_PIECE (16 * 1024)
// A busy host runs about half as many functions in a minute.
#define KEPT_SECTION_SLOTS 16384

// The values that a recipe starts with.
enum recipe_input {
    INPUT_ZERO,
    INPUT_BIAS,
    INPUT_THREAD_POINTER,
    INPUT_THREAD_ID,
    INPUT_STACK_END, // 0, until the recipe says how much of the native stack is needed
    INPUT_ARGUMENTS,
    INPUT_REGISTERS = INPUT_ARGUMENTS + MAX_RECIPE_ARGUMENTS, // struct pt_regs
    INPUT_COUNT = INPUT_REGISTERS + SAVED_REGISTER_COUNT,
};

// Each has two operands: the value `left`, and the value `right` plus `number`.
enum recipe_operation {
    RECIPE_STOP, // with the right operand as its ending
    // These set the value `out`.
    RECIPE_ADD,
    RECIPE_SUBTRACT,
    RECIPE_MULTIPLY,
    RECIPE_DIVIDE, // by zero gives zero
    RECIPE_AND,
    RECIPE_OR,
    RECIPE_XOR,
    RECIPE_SHIFT_LEFT,
    RECIPE_SHIFT_RIGHT,
    RECIPE_SHIFT_SIGNED,
    RECIPE_COUNT_BITS, // that are set in both
    RECIPE_HASH,
    // These go to `target` if they hold. Only two of them are signed.
    RECIPE_EQUAL,
    RECIPE_NOT_EQUAL,
    RECIPE_BELOW,
    RECIPE_AT_LEAST,
    RECIPE_ABOVE,
    RECIPE_AT_MOST,
    RECIPE_SIGNED_BELOW,
    RECIPE_SIGNED_AT_LEAST,
    RECIPE_HAS_ANY_BIT,
    RECIPE_HAS_NO_BIT,
    // These go to `target`, unless that is 0, if the memory cannot be read.
    RECIPE_LOAD,       // `size` bytes from the sum of the operands
    RECIPE_EMIT_BYTES, // from the left operand, as many as the right one says
    RECIPE_EMIT_TEXT,  // the same, but it may end after a NUL
    RECIPE_SEEK,       // moves the value `left`; `right` is the first value of a sieve
    RECIPE_EMIT_WORD,
    // These go to `target` if the section with the left operand as its key need not be emitted.
    RECIPE_BEGIN_SECTION,
    RECIPE_BEGIN_KEPT_SECTION,
    RECIPE_END_SECTION,
};

// Which words RECIPE_SEEK stops at. recipe_seek() explains them.
enum recipe_sieve_value {
    SIEVE_END,
    SIEVE_MASK,
    SIEVE_LOW,
    SIEVE_SIZE,
    SIEVE_EXCEPT,
};

struct recipe_instruction {
    __u64 operation : 8, size : 8, out : 12, left : 12, right : 12, target : 12;
    __u64 number;
};

struct recipe_code {
    __u64 hash;
    struct recipe_instruction instructions[MAX_RECIPE_INSTRUCTIONS];
};

// A plan's choice of a recipe.
struct recipe_call {
    __u64 hash; // as its slot may have been given to another
    __u64 salt; // for the keys of kept sections, so that no process can aim at another's
    __u64 slot;
    __u64 arguments[MAX_RECIPE_ARGUMENTS];
};

enum recipe_ending {
    RECIPE_FINISHED,
    RECIPE_GAVE_UP,
    RECIPE_FAULTED,
    RECIPE_FULL,
    RECIPE_OUT_OF_STEPS,
};

// A part of HEAP_RECIPE begins with this. Words, pieces and sections follow as they were
// emitted. A piece is a word with its size, and then its bytes, padded to a whole word.
struct recipe_head {
    __u64 bias;
    __u32 ending, steps;
};

#define SECTION_UNFINISHED 0xffffffff

struct recipe_section {
    __u64 key;      // under which userspace should keep it, or 0
    __u32 position; // of its bytes, which follow unless they came earlier; 0 if userspace has them
    __u32 size;
};

// Only userspace writes this, once it has a section. So a sample that is lost loses no other's.
struct kept_sections {
    __u64 keys[KEPT_SECTION_SLOTS]; // each is in the slot that its low bits give, or in the other
                                    // of that pair
};
