// The recipe for Lua 5.4, and how to read its sections. A frame's anchor is its CallInfo.
#pragma once

#include "runtime/lua/frames.h"

// `loop` is the address of luaV_execute().
void puc_copy_frames(struct recipe *recipe, struct recipe_value loop, struct recipe_value size);

extern const struct lua_dialect puc_dialect;
