// Reads the frames that a recipe for Lua or LuaJIT has copied, and names them.
#pragma once

#include "runtime/lua/copy.h"
#include "runtime/recipe/plan.h"

struct lua_frame {
    uint32_t flags;
    uint32_t position; // how many bytes of its code lie before the next instruction; 0 if unknown
    uint64_t anchor;
    struct lua_function_head function;
    struct reader details; // what follows the head
    struct reader call;
};

typedef VEC(struct lua_frame) lua_frames;

// How well a name suits a function. A local variable is often just a parameter.
enum lua_rank {
    LUA_NAMELESS,
    LUA_LOCAL,
    LUA_EVENT, // a metamethod or an iterator
    LUA_UPVALUE,
    LUA_FIELD, // also a global or a method
};

struct lua_dialect {
    // `tables` is the rest of the function's section. 0 if the line is unknown.
    uint32_t (*line_of)(const struct lua_frame *frame, struct reader tables);
    enum lua_rank (*name_callee)(const struct lua_frame *caller, char name[MAX_LUA_NAME]);
};

// Replaces the frames, which hold until the output is closed. Returns the word with LUA_END, or 0.
uint64_t lua_read_frames(struct recipe_output *output, lua_frames *frames);
// Moves a frame to a program counter of the interpreter, if that lies in its function.
bool lua_frame_move(struct lua_frame *frame, uint64_t pc);
// The index after the group that begins at `first`.
size_t lua_group_end(const lua_frames *frames, size_t first);
// Puts that group in place of a native frame, or past the last one.
void lua_place_group(const struct lua_dialect *dialect, const lua_frames *frames, size_t first,
                     const struct user_stack *stack, size_t position, struct stack_edits *edits);
