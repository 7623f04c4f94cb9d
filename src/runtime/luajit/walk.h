// The recipe for LuaJIT, and how to read its sections.
//
// Its output begins with a head. A frame's anchor is the VM's frame on the C stack that runs it.
// The word with LUA_END has the number of those that were passed in its upper half.
#pragma once

#include "runtime/lua/frames.h"

struct luajit_head {
    uint64_t guessed_base; // of the innermost frame, or 0; LUAJIT_UNKNOWN for an unknown layout
    uint64_t c_frame;      // the VM's innermost
    uint64_t trace_place;  // where a trace runs in that frame, or LUAJIT_UNKNOWN; 0 if none does
};

#define LUAJIT_UNKNOWN 1

// `traces` is as for luajit_find_innermost().
void luajit_copy_frames(struct recipe *recipe, struct recipe_value traces);

extern const struct lua_dialect luajit_dialect;
