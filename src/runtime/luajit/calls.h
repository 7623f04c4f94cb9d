// Finds what a LuaJIT function calls its callee, from the code that leads up to the call.
//
// A tail call leaves no mark, so LuaJIT's own tracebacks give its target the name of the function
// that it replaced. Here a name counts only if looking it up does yield the callee.
#pragma once

#include "runtime/lua/frames.h"

struct luajit_call {
    struct recipe_value proto, base;
    struct recipe_value closure; // 0 if a trace has not told
    struct recipe_value pc;      // just after the call
    struct recipe_value callee;  // its code
    struct recipe_value thread;
    struct recipe_value universe; // moved by the word that newer builds have more
};

void luajit_write_call(struct recipe *recipe, const struct luajit_call *call);
enum lua_rank luajit_name_callee(const struct lua_frame *caller, char name[MAX_LUA_NAME]);
