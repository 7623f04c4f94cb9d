// Registers, stack bytes and mappings in; frames out. It never guesses a frame: where the way to
// a caller is not certain, the stack ends.
#pragma once

#include "process/address_space.h"
#include "unwind/rule_cache.h"
#include "unwind/step.h"

#define MAX_USER_FRAMES 4096

struct unwind_frame {
    uint64_t address; // for a caller, inside the call instruction
    uint64_t sp;
    struct mapping *mapping;
    const void *stepper; // the state of the runtime that stepped over it, or NULL
    uint64_t notes[2];   // that runtime's own
};

// A frame that is offered to a language runtime. If it takes the frame, it either leaves the
// caller's registers (pc and sp at least) in `state`, or sets `is_root` or `ending`.
struct unwind_step {
    struct unwind_frame *frame;
    struct frame_state *state;
    bool was_interrupted; // so the program counter is not a return address
    bool is_root;
    enum stack_ending ending; // STACK_WHOLE at first
};

struct unwind_input {
    const struct arch *arch;
    struct registers registers;
    enum user_entry entry;
    struct stack_memory memory;
    uint64_t start_stack; // where the main thread's stack began
    const struct address_space *space;

    // The rule at an offset in a mapping's file. It need hold only until the next call.
    struct cached_rule (*find_rule)(void *context, struct mapping *mapping, uint64_t offset);
    void *context;
    // Returns whether it took the frame. May be NULL.
    bool (*step)(void *context, struct unwind_step *step);
    void *step_context;
};

struct user_stack {
    struct unwind_frame frames[MAX_USER_FRAMES]; // leaf first
    size_t depth;
    enum stack_ending ending;
    bool ends_at_zero; // its last return address, which is weaker evidence than a known root
};

void unwind_stack(const struct unwind_input *input, struct user_stack *stack);
