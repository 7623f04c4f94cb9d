// What is known at one instruction without running it: where the canonical frame address (CFA), the
// return address and the caller's registers are. It is what CFI would say.
#pragma once

#include "code/effects.h"

enum origin {
    ORIGIN_UNKNOWN,
    ORIGIN_REGISTER, // as a place: the register whose number is the offset
    ORIGIN_CALLER,   // as a value: the caller's of that register, or the return address
    ORIGIN_CFA,
    // Plus a mark of an instruction: the stack pointer there, which has moved by an unknown amount.
    ORIGIN_STACK,
};

struct value {
    uint32_t origin;
    int32_t offset;
};

struct fact {
    struct value place; // a register, or the address of a word
    struct value value;
};

// arm64 has twelve values to keep, each in a register and on the stack.
#define MAX_FACTS 40

// One without facts is lost. Only the facts in use need be copied.
struct frame {
    uint64_t tracked; // a bit for each register that has a fact
    uint64_t count;
    struct fact facts[MAX_FACTS];
};

static inline size_t frame_size(const struct frame *frame)
{
    return offsetof(struct frame, facts) + frame->count * sizeof(struct fact);
}

static inline bool value_equal(struct value a, struct value b)
{
    return a.origin == b.origin && a.offset == b.offset;
}

static inline struct value callers_value(uint8_t reg)
{
    return (struct value){ORIGIN_CALLER, reg};
}

void frame_at_entry(struct frame *frame, const struct arch *arch);
struct value frame_load(const struct frame *frame, struct value place);
struct value frame_register(const struct frame *frame, uint8_t reg);

// These return whether the frame has changed. `mark` is unique to the instruction.
bool frame_set(struct frame *frame, struct value place, struct value value); // `sp` must come first
bool frame_move(struct frame *frame, const struct arch *arch, struct move move, uint32_t mark);
bool frame_clobber(struct frame *frame, const struct arch *arch, uint64_t registers, uint32_t mark);
// Keeps what holds on both ways to an instruction.
bool frame_merge(struct frame *frame, const struct frame *other, const struct arch *arch,
                 uint32_t mark);
// Forgets what registers other than the stack and frame pointers hold, unless it is all that is
// left of a caller's value.
void frame_keep_lasting(struct frame *frame, const struct arch *arch);

// The bytes from the stack pointer to the CFA, or DEPTH_UNKNOWN.
#define DEPTH_UNKNOWN INT64_MAX
int64_t frame_depth(const struct frame *frame, const struct arch *arch);
// Whether the stack pointer and the return address are where a call leaves them.
bool frame_is_bare(const struct frame *frame, const struct arch *arch);
// A bit for each register whose caller's value is anywhere, and for each that holds its own.
uint64_t frame_kept_registers(const struct frame *frame);
uint64_t frame_restored_registers(const struct frame *frame);

// Whether there is a way to the CFA and to the return address.
bool frame_leads_to_caller(const struct frame *frame, const struct arch *arch);
// RULE_NONE if there is none.
void frame_to_rule(const struct frame *frame, const struct arch *arch, struct rule_draft *draft);
