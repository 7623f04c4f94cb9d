// The checks by which a walk tells a frame's caller from other things that lie on the stack.
#pragma once

#include "runtime/hotspot/jvm.h"
#include "unwind/step.h"

#define WORD 8ULL

// An interpreted frame, from its frame pointer.
#define CALLER_SP_SLOT (-1 * WORD)
#define CALL_SP_SLOT (-2 * WORD) // 0 unless the method is calling another
#define METHOD_SLOT (-3 * WORD)

// The registers of a frame. `fp` is an ordinary register in compiled code, and 0 if unknown.
struct place {
    uint64_t pc, sp, fp;
};

struct java_stack {
    struct jvm *jvm;
    const struct jvm_cpu *cpu;
    const struct code_map *map;
    const struct stack_memory *memory;
};

static inline struct java_stack java_stack_of(struct jvm *jvm, const struct stack_memory *memory)
{
    return (struct java_stack){jvm, jvm_cpu(jvm), jvm_code_map(jvm), memory};
}

// Makes it the frame from which a walk goes on.
static inline void place_put(struct place place, struct frame_state *state)
{
    state->registers.pc = place.pc;
    state->registers.values[state->arch->sp] = place.sp;
    state->registers.values[state->arch->fp] = place.fp;
    state->registers.known = 1ULL << state->arch->sp | 1ULL << state->arch->fp;
}

// 0 if the sample lacks it.
static inline uint64_t stack_word(const struct java_stack *stack, uint64_t address)
{
    uint64_t value;
    stack_memory_read(stack->memory, address, WORD, &value);
    return value;
}

// Where an interpreted frame keeps the address of its bytecode. One more word completes the frame.
static inline uint64_t position_slot(const struct java_stack *stack)
{
    return -(stack->cpu->position_depth * WORD);
}

// The caller of a frame whose return address is at `slot`, with the caller's `fp` below it or not.
struct place place_above(const struct java_stack *stack, uint64_t slot, uint64_t fp);
struct place place_above_saved_fp(const struct java_stack *stack, uint64_t slot);
struct place place_above_interpreted(const struct java_stack *stack, uint64_t fp);
// `registers` has the others, and may be NULL. What cannot be found is 0.
struct place place_by_edge(const struct java_stack *stack, struct place here,
                           const struct frame_edge *edge, const struct registers *registers);
// As blob_edge_at(), for a return address.
const struct frame_edge *place_edge_of_caller(const struct blob *blob, struct place place);

// Whether `fp` could be that of a complete interpreted frame.
bool place_has_interpreted_frame(const struct java_stack *stack, struct place place);
// The address at which a compiled frame stands, whether or not it has been deoptimized.
uint64_t place_original_pc(const struct java_stack *stack, const struct blob *blob,
                           struct place place);
// Whether a Java method can return here.
bool place_is_return(const struct java_stack *stack, struct place place);
// For a place that was only tried: whether the frames above it fit too.
bool place_leads_on(const struct java_stack *stack, struct place place);
// The same for one that must also be a return from a Java method.
bool place_is_sure_return(const struct java_stack *stack, struct place place);
