// Finds what a Lua 5.4 function calls its callee, from the code that leads up to the call.
#pragma once

#include "runtime/lua/frames.h"

struct puc_call {
    struct recipe_value proto, code;
    struct recipe_value pc; // just after the call
};

void puc_write_call(struct recipe *recipe, const struct puc_call *call);
enum lua_rank puc_name_callee(const struct lua_frame *caller, char name[MAX_LUA_NAME]);
