// Puts the frames of Lua 5.4 in place of the calls of its loop, luaV_execute().
#pragma once

#include "runtime/lua/frames.h"

struct puc_loop {
    size_t position;
    struct registers registers;
};

struct puc_loops {
    uint64_t start, size; // of the loop's code
    // Of the sample in hand, innermost first.
    VEC(struct puc_loop) list;
    lua_frames frames;
};

void puc_loops_free(struct puc_loops *lua);
// Comes before each frame is stepped over. A stack may be walked more than once.
void puc_note_frame(struct puc_loops *lua, const struct unwind_step *step, size_t position);
// It closes the output.
void puc_rewrite(struct puc_loops *lua, struct recipe_output *output, struct stack_edits *edits);
