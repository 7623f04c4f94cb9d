// Puts Perl's frames in place of the calls of its loop, Perl_runops_standard(). No context says
// which call runs it, so they are paired by counting, less the calls that have no frames.
#pragma once

#include "runtime/perl/frames.h"

enum perl_function {
    PERL_LOOP,
    PERL_DEBUGGING_LOOP,
    PERL_RUN,
    PERL_CALL,
    PERL_EVAL,
    PERL_LEAVE_SCOPE,
    PERL_FUNCTION_COUNT,
};

// Where they lie in the process.
struct perl_code {
    struct {
        uint64_t start, size;
    } functions[PERL_FUNCTION_COUNT];
};

bool perl_has_loop(const struct perl_code *code, const struct user_stack *stack);
// Returns false if a loop should have got frames, and none did.
bool perl_place_frames(const struct perl_code *code, const struct user_stack *stack,
                       const struct perl_frames *frames, struct stack_edits *edits);
