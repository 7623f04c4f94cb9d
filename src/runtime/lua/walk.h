// The recipe for Lua 5.4, and how to read its sections. A frame's anchor is its CallInfo.
#pragma once

#include "runtime/lua/frames.h"

// `loop` is the address of luaV_execute(). Threads below `lowest` are sought only if no other is
// found, as reading at a mere number costs a page fault.
void puc_copy_frames(struct recipe *recipe, struct recipe_value loop, struct recipe_value size,
                     struct recipe_value lowest);

extern const struct lua_dialect puc_dialect;
