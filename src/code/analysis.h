// Works out the frame at each instruction of a stretch of machine code, with no symbols or tables.
// Each function that is called is followed from its entry, and the rest is left to guesses.h.
#pragma once

#include "code/frame.h"

// With this much, an analysis takes up to about a second and 120 MiB.
#define MAX_ANALYSIS_SIZE (4 * MIB + 256 * KIB)

struct analysis;

// Of the code from one address up to another. An instruction starts at the first.
struct analysis *analysis_new(const struct program *program, uint64_t start, uint64_t end);
void analysis_free(struct analysis *analysis);
DEFINE_CLEANUP(struct analysis *, analysis_free)

// Where its last instruction ends, which is early if it has too many.
uint64_t analysis_end(const struct analysis *analysis);

struct analyzed_instruction {
    uint64_t address, end;
    enum flow flow;
    bool starts_function; // or a part of one that lies apart from the rest
    bool starts_thread;   // so it has no caller
    // Before the instruction; but in a call, what lasts through it. NULL if it is not known.
    const struct frame *frame;
    bool has_changed; // since the instruction before
};

// Calls `visit` for each instruction, in order.
void analysis_visit(const struct analysis *analysis,
                    void (*visit)(void *context, const struct analyzed_instruction *instruction),
                    void *context);
