// What an instruction does to the flow of control and to the registers that can hold a stack's
// addresses, in the same terms for every architecture. Registers go by their DWARF numbers.
#pragma once

#include "unwind/arch.h"

enum flow {
    FLOW_NEXT,
    FLOW_PADDING,
    FLOW_SYSTEM_CALL,
    FLOW_BRANCH,
    FLOW_CALL,
    FLOW_INDIRECT_CALL,
    // Nothing goes on to the next instruction from here on.
    FLOW_JUMP,
    FLOW_INDIRECT_JUMP,
    FLOW_RETURN,
    FLOW_STOP,
    FLOW_INVALID,
};

// Holds a value for the length of one instruction.
#define SCRATCH_REGISTER 32
#define NO_REGISTER 63

enum move_kind {
    MOVE_ADD,   // `reg` = `base` + `offset`
    MOVE_LOAD,  // `reg` = the word at that address
    MOVE_STORE, // the word at that address = `reg`, which may be NO_REGISTER
};

struct move {
    uint8_t kind, reg, base;
    int32_t offset;
};

// Enough for pusha.
#define MAX_MOVES 10

struct effects {
    enum flow flow;
    uint8_t size, move_count;
    uint16_t popped;    // by a return, beyond its address
    uint32_t clobbered; // a bit for each register that is unknown after the moves
    // Of a direct branch, call or jump. Of an indirect one, the word that holds it, or 0.
    uint64_t target;
    struct move moves[MAX_MOVES];
};

// A stretch of code of this size or more may be a part of more such code.
#define EXCERPT_SIZE MIB

// The code of one file.
struct program {
    const struct arch *arch;
    struct reader bytes;
    uint64_t address;      // of the first byte
    uint64_t offset_table; // the address of the GOT, or 0
    bool is_generated;     // by a JIT, so jit_habits.h applies
    // Tells what a word of that table leads to: sets `*target` to an address in the program, or
    // leaves it. Returns false for a function that never returns. May be NULL.
    bool (*follow_link)(void *context, uint64_t word, uint64_t *target);
    void *context;
};

// Goes through instructions in a row, as some make sense only with those before them.
struct effect_reader {
    const struct program *program;
    uint64_t address; // of the next
    uint32_t known;   // a bit for each of `constants`
    uint64_t constants[32];
    // A register that was loaded from a constant address.
    uint8_t loaded;
    uint64_t loaded_from;
    // Registers that the stack pointer was just compared with, and then found equal to.
    uint8_t compared, equal;
};

void effect_reader_start(struct effect_reader *reader, const struct program *program,
                         uint64_t address);
// Always moves on: bytes that are no instruction give FLOW_INVALID.
void effect_reader_next(struct effect_reader *reader, struct effects *out);

// For effect_reader_next(). `out` is blank but for any first moves.
void x86_read_effects(struct effect_reader *reader, struct reader code, struct effects *out);
void arm64_read_effects(struct effect_reader *reader, struct reader code, struct effects *out);

static inline void effects_add(struct effects *effects, enum move_kind kind, uint8_t reg,
                               uint8_t base, int32_t offset)
{
    effects->moves[effects->move_count++] = (struct move){kind, reg, base, offset};
}

// Whether an instruction's moves push a register that a caller relies on.
static inline bool moves_save_register(const struct arch *arch, const struct move *moves,
                                       size_t count)
{
    return count >= 2 && moves->kind == MOVE_STORE && moves->base == arch->sp &&
           moves->offset < 0 && arch->callee_saved >> moves->reg & 1;
}

static inline bool flow_is_call(enum flow flow)
{
    return flow == FLOW_CALL || flow == FLOW_INDIRECT_CALL;
}

static inline bool flow_goes_on(enum flow flow)
{
    return flow < FLOW_JUMP;
}
