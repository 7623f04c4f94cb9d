// Puts LuaJIT's Lua frames in place of the native frames of its VM and its traces.
#pragma once

#include "runtime/luajit/walk.h"

// A trace and the exit handler lower the stack by less than this.
#define MAX_TRACE_FRAME (4 * KIB)

struct luajit_frames {
    struct recipe_plan plan;
    lua_frames frames;             // of the sample in hand
    uint64_t code_start, code_end; // of the file
    uint64_t vm_start, vm_end;     // 0 if it has no CFI
    bool *said_notice;
};

// Comes before each frame is stepped over.
void luajit_note_registers(const struct luajit_frames *luajit, struct unwind_step *step);
// Zeros if the sample has none.
struct luajit_head luajit_head_of(struct luajit_frames *luajit,
                                  const struct runtime_sample *sample);
void luajit_rewrite(struct luajit_frames *luajit, const struct runtime_sample *sample,
                    struct stack_edits *edits);
